// SPDX-License-Identifier: Apache-2.0
// Multiplies by a constant modulo Q in one DSP block and three adders, with no correction step.
//
// The constant w comes as the fraction w / Q. Its product with x, modulo 1, is r / Q for the
// residue r nearest zero, so scaling that by Q and rounding gives r itself. In units of r, the
// constant's rounding is off by at most 2^14 * Q / 2^27 = 0.407, the cut to 15 bits by
// Q / 2^16 = 0.051, and the scaling by 4.5 / 128 = 0.036. That is under one half: the result is
// exact for every x, and |r| <= 1664.
module mlkem_multiply
  import mlkem_pkg::*;
(
    input  logic    clk_i,
    input  logic    enable_i,
    input  coef_t   value_i,
    input  factor_t factor_i,
    output coef_t   product_o   // MultiplyCycles later
);

  localparam int unsigned KeptBits = 15;

  // A DSP port has 25 bits. What the factor has beyond them is a multiple of 2^25, which can only
  // flip the product's top bit.
  logic signed [24:0] narrow_factor;
  logic signed [39:0] whole;
  logic [FactorBits-1:0] fraction_q;
  logic flip_q;

  assign narrow_factor = factor_i[24:0];
  assign whole = value_i * narrow_factor;

  // Q is 13 * 256 + 1, so 128 r is 12 f + f + f / 256 for the kept bits f. Rounding would add 64,
  // and 7 more for the two cuts. Flipping the sign of f / 256 adds 64, and the sum's low bits 3.
  logic signed [KeptBits-1:0] kept;
  logic signed [16:0] thrice_q;
  logic signed [15:0] rest_q;
  logic signed [18:0] scaled_q;

  assign kept = fraction_q[FactorBits-1-:KeptBits] ^ {flip_q, (KeptBits - 1)'(0)};

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      fraction_q <= whole[FactorBits-1:0];
      flip_q <= value_i[0] && factor_i[25] != factor_i[24];
      thrice_q <= 17'(kept) + (17'(kept) <<< 1);
      rest_q <= 16'(kept) + signed'(16'({!kept[14], kept[13:8]}));
      scaled_q <= signed'({thrice_q, 2'b11}) + 19'(rest_q);
    end
  end

  assign product_o = coef_t'(scaled_q >>> 7);

  logic unused_bits;
  assign unused_bits = ^{whole[39:FactorBits], fraction_q[FactorBits-KeptBits-1:0]};

endmodule
