// SPDX-License-Identifier: Apache-2.0
// Barrett reduction of a sum of products, in two DSP blocks and two cycles.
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
  localparam logic signed [36:0] Reciprocal = 37'((64'd1 << 34) / 64'(Q)) | 37'd1;
  localparam logic signed [36:0] Rounding = ((37'sd1 <<< 23) + Reciprocal / 2) | 37'd1;

  logic signed [17:0] top;
  logic signed [36:0] quotient_q;  // 24 bits after the point
  logic signed [12:0] low_q;

  assign top = sum_i[27:10];

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      quotient_q <= 37'(top) * Reciprocal + Rounding;
      low_q <= sum_i[12:0];
      residue_o <= 13'(quotient_q >>> 24) * 13'(-Q) + low_q;
    end
  end

endmodule
