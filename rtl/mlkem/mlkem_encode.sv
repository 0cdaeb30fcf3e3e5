// SPDX-License-Identifier: Apache-2.0
// Finishes a polynomial x, compresses and encodes it (FIPS 203, algorithm 5) at a quad a cycle,
// and queues the words.
//
//   key      x, reduced to 0..Q-1
//   u        x + noise
//   v        x + noise + addend, the message
//   message  x - addend, where the addend is v. The standard has the negative of that, but
//            Compress_1 is symmetric.
//
// |x| <= 2210, |addend| <= 1664 and |noise| <= 3, so every sum fits 13 bits.
// wipe_i must follow reset. Given zeros for x, it clears everything in 256 cycles.
module mlkem_encode
  import mlkem_pkg::*;
(
    input logic  clk_i,
    input logic  rst_ni,
    input logic  wipe_i,
    input rank_t rank_i,

    input  logic  in_valid_i,
    output logic  in_ready_o,
    input  quad_t in_quad_i,
    input  poly_e in_poly_i,

    input  logic  noise_valid_i,
    output logic  noise_ready_o,
    input  quad_t noise_quad_i,

    input  logic  addend_valid_i,
    output logic  addend_ready_o,
    input  quad_t addend_quad_i,

    output logic        out_valid_o,
    input  logic        out_ready_i,
    output logic [63:0] out_data_o
);

  typedef logic signed [12:0] sum_t;

  // Compress_d(x) is the top d bits of the fraction x / Q, rounded, whichever representative x is.
  // That fraction is at least 1 / (2^12 Q) from a tie, and this constant errs by at most
  // 2^12 * 0.45 / 2^35, which is less.
  localparam logic signed [34:0] Reciprocal = 35'(((64'd1 << 35) + 64'(Q) / 2) / 64'(Q));

  logic advance, enable, use_noise, use_addend, take;
  logic [3:0] valid_q;
  poly_e poly_q[4];
  logic [3:0][10:0] compressed;
  fields_t reduced_q;
  logic [47:0] group, group_q;
  logic signed [34:0] half;  // of the lowest bit kept

  assign use_noise = in_poly_i == PolyU || in_poly_i == PolyV;
  assign use_addend = in_poly_i == PolyV || in_poly_i == PolyMessage;
  assign in_ready_o = advance && (noise_valid_i || !use_noise) && (addend_valid_i || !use_addend);
  assign take = in_valid_i && in_ready_o;
  assign noise_ready_o = take && use_noise;
  assign addend_ready_o = take && use_addend;
  assign half = 35'sd1 <<< (34 - int'(field_bits(poly_q[1], rank_i)));
  assign enable = wipe_i || (advance && (in_valid_i || valid_q != '0));

  always_ff @(posedge clk_i) begin
    if (wipe_i) valid_q <= '0;
    else if (enable) valid_q <= {valid_q[2:0], take};

    if (enable) begin
      poly_q[0] <= in_poly_i;
      for (int i = 1; i < 4; i++) poly_q[i] <= poly_q[i-1];
      group_q <= group;
    end
  end

  for (genvar c = 0; c < 4; c++) begin : gen_lane
    sum_t noisy_q, addend_q, sum_q;
    logic signed [34:0] fraction_q;

    always_ff @(posedge clk_i) begin
      if (enable) begin
        noisy_q <= sum_t'(in_quad_i[c]) + (use_noise ? sum_t'(noise_quad_i[c]) : '0);
        if (use_addend) addend_q <= sum_t'(addend_quad_i[c]);
        else addend_q <= in_poly_i == PolyKey && in_quad_i[c] < 0 ? sum_t'(Q) : '0;
        sum_q <= noisy_q + (addend_q ^ {13{poly_q[0] == PolyMessage}}) +
            sum_t'({1'b0, poly_q[0] == PolyMessage});
        fraction_q <= 35'(sum_q) * Reciprocal + half;
        reduced_q[c] <= sum_q[11:0];
      end
    end

    assign compressed[c] = 11'(fraction_q >>> 24);
  end

  always_comb begin
    group = '0;
    for (int c = 0; c < 4; c++) begin
      unique case (field_bits(poly_q[2], rank_i))
        4'd12:   group[12*c+:12] = reduced_q[c];
        4'd11:   group[11*c+:11] = compressed[c];
        4'd10:   group[10*c+:10] = compressed[c][10:1];
        4'd5:    group[5*c+:5] = compressed[c][10:6];
        4'd4:    group[4*c+:4] = compressed[c][10:7];
        default: group[c] = compressed[c][10];
      endcase
    end
  end

  logic word_valid, word_ready;
  logic [63:0] word;

  stream_pack #(
      .Unit    (4),
      .MaxUnits(12)
  ) u_pack (
      .clk_i,
      .rst_ni     (!wipe_i),
      .in_valid_i (valid_q[3]),
      .in_ready_o (advance),
      .in_data_i  (group_q),
      .in_units_i (field_bits(poly_q[3], rank_i)),
      .out_valid_o(word_valid),
      .out_ready_i(word_ready),
      .out_data_o (word)
  );

  stream_fifo #(
      .Width(64),
      .Depth(256)
  ) u_queue (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .in_valid_i(word_valid),
      .in_ready_o(word_ready),
      .in_data_i (word),
      .out_valid_o,
      .out_ready_i,
      .out_data_o
  );

endmodule
