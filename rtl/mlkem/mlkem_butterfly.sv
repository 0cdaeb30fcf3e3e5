// SPDX-License-Identifier: Apache-2.0
// One butterfly of either direction, modulo Q, with w the constant in factor_i:
//
//   forward  (a + wb, a - wb)          each bound grows by 1664
//   inverse  ((a + b) / 2, w(a - b))   a bound of 1664 or more stays; it must be under 2^13
//
// Halving in every layer divides by 128 on the way, and is all the reduction that sums need.
module mlkem_butterfly
  import mlkem_pkg::*;
(
    input logic clk_i,
    input logic enable_i,
    input logic inverse_i,  // steady while a value is inside

    input coef_t   a_i,
    input coef_t   b_i,
    input factor_t factor_i,  // one cycle after a_i and b_i

    output coef_t a_o,  // MultiplyCycles + 1 after a_i and b_i
    output coef_t b_o
);

  // The sum keeps pace with the multiplier. Halving it in mid-way leaves two pairs of flip-flops,
  // where a run of three would become a shift register and cost LUTs.
  coef_t difference_q, sum_q[2], base_q[2], correction_q[2], product;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      difference_q <= b_i - (inverse_i ? a_i : '0);
      sum_q[0] <= a_i + (inverse_i ? b_i : '0);
      sum_q[1] <= sum_q[0];
      // Half of an odd sum is half of the sum moved towards zero by Q.
      base_q[0] <= inverse_i ? sum_q[1] >>> 1 : sum_q[1];
      correction_q[0] <= !sum_q[1][0] ? '0 : coef_t'(sum_q[1] < 0 ? (1 + Q) / 2 : (1 - Q) / 2);
      base_q[1] <= base_q[0];
      correction_q[1] <= correction_q[0];
    end
  end

  mlkem_multiply u_multiply (
      .clk_i,
      .enable_i,
      .value_i  (difference_q),
      .factor_i,
      .product_o(product)
  );

  assign a_o = base_q[1] + (inverse_i ? correction_q[1] : product);
  assign b_o = (inverse_i ? '0 : base_q[1]) - product;

endmodule
