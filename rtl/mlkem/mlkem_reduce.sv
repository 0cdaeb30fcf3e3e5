// SPDX-License-Identifier: Apache-2.0
// Barrett reduction of a sum of products, in one DSP block and two cycles.
//
// The quotient comes from the sum's top 18 bits. The ten bits cut off, taken to be half way, move
// it by at most 512 / Q = 0.154, the constant's rounding by 2^17 / 2^24 = 0.008, and its own
// rounding by one half. So |residue_o| <= 0.662 Q < 2210, and 13 bits of the difference suffice.
module mlkem_reduce
  import mlkem_pkg::*;
(
    input  logic               clk_i,
    input  logic               enable_i,
    input  logic signed [27:0] sum_i,
    output logic signed [12:0] residue_o
);

  // Both are odd: synthesis strips a constant's low zeros, and then the sum leaves the DSP block.
  localparam logic signed [23:0] Reciprocal = 24'((64'd1 << 34) / 64'(Q)) | 24'd1;
  localparam logic signed [41:0] Rounding = ((42'sd1 <<< 23) + 42'(Reciprocal) / 2) | 42'd1;

  logic signed [17:0] top;
  logic signed [41:0] quotient_q;  // 24 bits after the point
  logic [12:0] low_q, quotient, multiple;

  assign top = sum_i[27:10];
  assign quotient = quotient_q[24+:13];

  // Q is 13 * 256 + 1, and only five bits of the product with 13 reach the 13 bits that matter.
  logic [4:0] times_13[32];

  for (genvar n = 0; n < 32; n++) begin : gen_table
    assign times_13[n] = 5'(13 * n);
  end

  assign multiple = {quotient[12:8] + times_13[quotient[4:0]], quotient[7:0]};

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      quotient_q <= top * Reciprocal + Rounding;
      low_q <= sum_i[12:0];
      residue_o <= low_q - multiple;
    end
  end

  logic unused_bits;
  assign unused_bits = ^{quotient_q[41:37], quotient_q[23:0]};

endmodule
