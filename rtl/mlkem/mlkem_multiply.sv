// SPDX-License-Identifier: Apache-2.0
// Multiplies by a constant modulo Q in two DSP blocks, with no correction step.
//
// The constant w comes as the fraction w / Q. Its product with x, modulo 1, is r / Q for the
// residue r nearest zero, so scaling that by Q and rounding gives r itself. In units of r, the
// constant's rounding is off by at most 2^14 * Q / 2^27 = 0.41 and the cut to 18 bits by
// Q / 2^18 = 0.02. That is under one half: the result is exact for every x, and |r| <= 1664.
module mlkem_multiply
  import mlkem_pkg::*;
(
    input  logic    clk_i,
    input  logic    enable_i,
    input  coef_t   value_i,
    input  factor_t factor_i,
    output coef_t   product_o   // MultiplyCycles later
);

  localparam int unsigned KeptBits = 18;
  // Odd, or synthesis would strip its low zeros and then add it outside the DSP block.
  localparam logic signed [29:0] Half = (30'sd1 <<< (KeptBits - 1)) + 30'sd1;

  // A DSP port has 25 bits. What the factor has beyond them is a multiple of 2^25, which can only
  // flip the product's top bit.
  logic signed [24:0] narrow_factor;
  logic signed [FactorBits-1:0] fraction_q;
  logic flip_q;
  logic signed [KeptBits-1:0] kept_q;
  logic signed [KeptBits+11:0] scaled_q;

  assign narrow_factor = factor_i[24:0];

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      fraction_q <= FactorBits'(value_i) * FactorBits'(narrow_factor);
      flip_q <= value_i[0] && factor_i[25] != factor_i[24];
      kept_q <= fraction_q[FactorBits-1-:KeptBits] ^ {flip_q, (KeptBits - 1)'(0)};
      scaled_q <= 30'(kept_q) * 30'(Q) + Half;
    end
  end

  assign product_o = coef_t'(scaled_q >>> KeptBits);

  logic unused_low_bits;
  assign unused_low_bits = ^fraction_q[FactorBits-KeptBits-1:0];

endmodule
