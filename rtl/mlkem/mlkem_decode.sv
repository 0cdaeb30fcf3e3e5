// SPDX-License-Identifier: Apache-2.0
// Queues encoded polynomials and decodes them (FIPS 203, algorithm 6), at a quad a cycle. Keys
// leave as they are; everything else is decompressed, to within 1664 of zero.
//
// wipe_i must follow reset, and clears it in 256 cycles.
module mlkem_decode
  import mlkem_pkg::*;
(
    input logic  clk_i,
    input logic  rst_ni,
    input logic  wipe_i,
    input rank_t rank_i,

    input  logic         in_valid_i,
    output logic         in_ready_o,
    input  logic  [63:0] in_data_i,
    input  poly_e        in_poly_i,

    output logic    key_valid_o,      // always taken
    output fields_t key_o,
    output logic    key_unreduced_o,  // a key so far had a coefficient of Q or more

    output logic  out_valid_o,
    input  logic  out_ready_i,
    output quad_t out_quad_o,
    output poly_e out_poly_o
);

  typedef logic [$bits(poly_e)-1:0] poly_bits_t;
  typedef logic signed [11:0] value_t;

  logic word_valid, word_ready, bits_valid, ready, unused_aligned;
  logic [63:0] word;
  logic [47:0] bits;
  poly_bits_t word_poly, bits_poly, out_poly;

  stream_fifo #(
      .Width(64 + $bits(poly_e)),
      .Depth(256)
  ) u_queue (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .in_valid_i,
      .in_ready_o,
      .in_data_i  ({in_data_i, in_poly_i}),
      .out_valid_o(word_valid),
      .out_ready_i(word_ready),
      .out_data_o ({word, word_poly})
  );

  stream_unpack #(
      .Unit    (4),
      .MaxUnits(12),
      .TagBits ($bits(poly_e))
  ) u_cut (
      .clk_i,
      .rst_ni       (!wipe_i),
      .in_valid_i   (word_valid),
      .in_ready_o   (word_ready),
      .in_data_i    (word),
      .in_units_i   (field_bits(poly_e'(word_poly), rank_i)),
      .in_tag_i     (word_poly),
      .out_valid_o  (bits_valid),
      .out_ready_i  (ready),
      .out_data_o   (bits),
      .out_tag_o    (bits_poly),
      .out_aligned_o(unused_aligned)
  );

  assign key_valid_o = bits_valid && ready && bits_poly == PolyKey;
  assign key_o = bits;

  // Decompress_d(y) is y / 2^d times Q, rounded. With y moved to the top of 11 bits, one formula
  // serves every d; reading those as signed takes Q off the upper half.
  function automatic logic signed [10:0] fraction(int c);
    unique case (field_bits(poly_e'(bits_poly), rank_i))
      4'd11:   return bits[11*c+:11];
      4'd10:   return {bits[10*c+:10], 1'b0};
      4'd5:    return {bits[5*c+:5], 6'b0};
      4'd4:    return {bits[4*c+:4], 7'b0};
      default: return {bits[c], 10'b0};
    endcase
  endfunction

  logic [1:0] valid_q;
  poly_bits_t poly_q[2];
  logic [3:0] unreduced;
  value_t [3:0] values, out_values;

  always_ff @(posedge clk_i) begin
    if (ready) begin
      poly_q[0] <= bits_poly;
      poly_q[1] <= poly_q[0];
    end

    if (wipe_i) begin
      valid_q <= '0;
      key_unreduced_o <= 1'b0;
    end else begin
      if (ready) valid_q <= {valid_q[0], bits_valid && bits_poly != PolyKey};
      key_unreduced_o <= key_unreduced_o || (key_valid_o && unreduced != '0);
    end
  end

  for (genvar c = 0; c < 4; c++) begin : gen_lane
    logic signed [10:0] fraction_q;
    logic signed [14:0] eightfold, scaled_q;
    logic signed [13:0] fivefold;

    // Q is 13 * 256 + 1, so the value is (13 f + f / 256 + 4) / 8. Flipping a sign adds the 4.
    assign eightfold = {fraction_q[10], fraction_q, !fraction_q[10], fraction_q[9:8]};
    assign fivefold  = {12'(fraction_q) + 12'(fraction_q >>> 2), fraction_q[1:0]};

    always_ff @(posedge clk_i) begin
      if (ready) begin
        fraction_q <= fraction(c);
        scaled_q   <= eightfold + 15'(fivefold);
      end
    end

    assign values[c] = value_t'(scaled_q >>> 3);
    assign unreduced[c] = key_o[c] >= 12'(Q);
    assign out_quad_o[c] = coef_t'(out_values[c]);
  end

  stream_reg #(
      .Width($bits(values) + $bits(poly_e))
  ) u_tail (
      .clk_i,
      .rst_ni    (!wipe_i),
      .in_valid_i(valid_q[1]),
      .in_ready_o(ready),
      .in_data_i ({values, poly_q[1]}),
      .out_valid_o,
      .out_ready_i,
      .out_data_o({out_values, out_poly})
  );

  assign out_poly_o = poly_e'(out_poly);

endmodule
