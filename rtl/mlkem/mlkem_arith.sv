// SPDX-License-Identifier: Apache-2.0
// All the polynomial arithmetic of K-PKE, as a dataflow of quads from words to words.
//
//   noise  --+--> NTT --> vector RAM --> MAC --+--> inverse NTT --+
//   decode --+                            ^    +------------------+--> encode
//     |  +--> key RAM, matrix ------------+                              ^
//     +------ v, the message, e1 and e2 ---------------------------------+
//
// Nothing here has a program: each polynomial's kind says where it goes, and mlkem_schedule starts
// each product when its factors have arrived. The streams that meet at the NTT, and those that meet
// at the encoder, never offer at once, because each one's data follows from the other's.
//
// wipe_i must follow reset, and clears it in 256 cycles.
module mlkem_arith
  import mlkem_pkg::*;
(
    input logic       clk_i,
    input logic       rst_ni,
    input logic       wipe_i,
    input logic [7:0] wipe_addr_i,  // counts from 0

    input logic  start_i,
    input work_t work_i,
    input rank_t rank_i,

    input  logic        noise_valid_i,
    output logic        noise_ready_o,
    input  logic [63:0] noise_data_i,
    input  logic        noise_secret_i,

    input  logic         decode_valid_i,
    output logic         decode_ready_o,
    input  logic  [63:0] decode_data_i,
    input  poly_e        decode_poly_i,
    output logic         key_unreduced_o,

    input  logic    [15:0] matrix_ready_i,
    output logic           matrix_read_o,
    output entry_t         matrix_entry_o,
    output index_t         matrix_index_o,
    input  fields_t        matrix_data_i,

    output logic        encoded_valid_o,
    input  logic        encoded_ready_i,
    output logic [63:0] encoded_data_o
);

  logic sampled_valid, sampled_secret, decoded_valid, key_valid;
  logic ntt_ready, transformed_valid, transformed_inverse, sum_valid;
  logic encode_ready, error_ready, addend_ready;
  quad_t sampled, decoded, transformed, sum, vector;
  poly_e decoded_poly, transformed_poly, sum_poly;
  fields_t decoded_key, key;

  mlkem_noise u_noise (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .rank_i,
      .in_valid_i  (noise_valid_i),
      .in_ready_o  (noise_ready_o),
      .in_data_i   (noise_data_i),
      .in_secret_i (noise_secret_i),
      .out_valid_o (sampled_valid),
      .out_ready_i (sampled_secret ? ntt_ready : error_ready),
      .out_quad_o  (sampled),
      .out_secret_o(sampled_secret)
  );

  mlkem_decode u_decode (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .rank_i,
      .in_valid_i (decode_valid_i),
      .in_ready_o (decode_ready_o),
      .in_data_i  (decode_data_i),
      .in_poly_i  (decode_poly_i),
      .key_valid_o(key_valid),
      .key_o      (decoded_key),
      .key_unreduced_o,
      .out_valid_o(decoded_valid),
      .out_ready_i(decoded_poly == PolyU ? ntt_ready : addend_ready),
      .out_quad_o (decoded),
      .out_poly_o (decoded_poly)
  );

  logic secret_to_ntt, u_to_ntt, sum_to_ntt, sum_to_encode;

  assign secret_to_ntt = sampled_valid && sampled_secret;
  assign u_to_ntt = decoded_valid && decoded_poly == PolyU;
  assign sum_to_ntt = sum_valid && sum_poly != PolyKey;
  assign sum_to_encode = sum_valid && sum_poly == PolyKey;

  mlkem_ntt u_ntt (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .in_valid_i   (secret_to_ntt || u_to_ntt || sum_to_ntt),
      .in_ready_o   (ntt_ready),
      .in_quad_i    (sum_to_ntt ? sum : u_to_ntt ? decoded : sampled),
      .in_inverse_i (sum_to_ntt),
      .in_poly_i    (sum_poly),
      .out_valid_o  (transformed_valid),
      .out_ready_i  (!transformed_inverse || encode_ready),
      .out_quad_o   (transformed),
      .out_inverse_o(transformed_inverse),
      .out_poly_o   (transformed_poly)
  );

  logic product_valid, product_ready, read;
  product_t product;
  logic [4:0] vector_count, key_count;
  logic [2:0] vector_slot, key_slot;

  mlkem_poly_ram #(
      .Width   ($bits(quad_t)),
      .Shuffled(1'b1)
  ) u_vector_ram (
      .clk_i,
      .wipe_i,
      .wipe_addr_i,
      .write_i     (transformed_valid && !transformed_inverse),
      .write_data_i(transformed),
      .count_o     (vector_count),
      .read_i      (read),
      .read_slot_i (vector_slot),
      .read_index_i(product.index),
      .read_data_o (vector)
  );

  mlkem_poly_ram #(
      .Width($bits(fields_t))
  ) u_key_ram (
      .clk_i,
      .wipe_i,
      .wipe_addr_i,
      .write_i     (key_valid),
      .write_data_i(decoded_key),
      .count_o     (key_count),
      .read_i      (read),
      .read_slot_i (key_slot),
      .read_index_i(product.index),
      .read_data_o (key)
  );

  assign matrix_read_o  = read;
  assign matrix_index_o = product.index;

  mlkem_schedule u_schedule (
      .clk_i,
      .rst_ni        (!wipe_i),
      .start_i,
      .work_i,
      .rank_i,
      .vector_count_i(vector_count),
      .key_count_i   (key_count),
      .matrix_ready_i,
      .valid_o       (product_valid),
      .ready_i       (product_ready),
      .product_o     (product),
      .vector_slot_o (vector_slot),
      .key_slot_o    (key_slot),
      .entry_o       (matrix_entry_o)
  );

  mlkem_mac u_mac (
      .clk_i,
      .wipe_i,
      .wipe_index_i   (wipe_addr_i[5:0]),
      .product_valid_i(product_valid),
      .product_ready_o(product_ready),
      .product_data_i (product),
      .read_o         (read),
      .matrix_i       (matrix_data_i),
      .key_i          (key),
      .vector_i       (vector),
      .out_valid_o    (sum_valid),
      .out_ready_i    (sum_poly == PolyKey ? encode_ready : ntt_ready),
      .out_quad_o     (sum),
      .out_poly_o     (sum_poly)
  );

  mlkem_encode u_encode (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .rank_i,
      .in_valid_i    (sum_to_encode || (transformed_valid && transformed_inverse)),
      .in_ready_o    (encode_ready),
      .in_quad_i     (sum_to_encode ? sum : transformed),
      .in_poly_i     (sum_to_encode ? PolyKey : transformed_poly),
      .noise_valid_i (sampled_valid && !sampled_secret),
      .noise_ready_o (error_ready),
      .noise_quad_i  (sampled),
      .addend_valid_i(decoded_valid && decoded_poly != PolyU),
      .addend_ready_o(addend_ready),
      .addend_quad_i (decoded),
      .out_valid_o   (encoded_valid_o),
      .out_ready_i   (encoded_ready_i),
      .out_data_o    (encoded_data_o)
  );

  one_stream_at_a_time_meets_the_ntt :
  assert property (@(posedge clk_i) disable iff (!rst_ni || wipe_i)
      2'(secret_to_ntt) + 2'(u_to_ntt) + 2'(sum_to_ntt) < 2'd2);

  one_stream_at_a_time_meets_the_encoder :
  assert property (@(posedge clk_i) disable iff (!rst_ni || wipe_i)
      !(sum_to_encode && transformed_valid && transformed_inverse));

  for (genvar c = 0; c < 4; c++) begin : gen_bound
    sums_are_within_2210 :
    assert property (@(posedge clk_i) disable iff (!rst_ni || wipe_i)
        sum_valid |-> sum[c] > -15'sd2210 && sum[c] < 15'sd2210);

    transforms_are_within_8_times_1664 :
    assert property (@(posedge clk_i) disable iff (!rst_ni || wipe_i)
        transformed_valid |-> transformed[c] >= -15'sd13312 && transformed[c] <= 15'sd13312);
  end

endmodule
