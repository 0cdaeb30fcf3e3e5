// SPDX-License-Identifier: Apache-2.0
// One butterfly of either direction, in one DSP block. Modulo Q, with f the factor:
//
//   forward  x = a / 2 + 9 f (b - k)    y = a / 2 - 9 f (b - k)
//   inverse  x = (a + b) / 2            y = 9 f (a - b)
//
// The 9 is from two rounds of Longa and Naehrig's K-RED. Since 3 * 2^12 is -1, three times
// (low + 2^12 high) is 3 low - high, with no comparison. For |b - k| <= 24627 and any
// factor, the first leaves less than 2^17 in size, and the second a product in [-28, 12313].
//
// Half of an odd number is half of it moved towards zero by Q, and at most 6145 if that crosses
// zero. So forward results stay within 24627 = 2 * 12313 + 1, and inverse ones within 12313,
// with no other reduction.
module newhope_butterfly
  import newhope_pkg::*;
(
    input logic  clk_i,
    input logic  enable_i,
    input logic  inverse_i,  // steady while a value is inside
    input coef_t k_i,

    input coef_t   a_i,
    input coef_t   b_i,
    input factor_t factor_i,

    output coef_t x_o,  // ButterflyCycles later
    output coef_t y_o
);

  coef_t difference_q, product_q, sum_q[2], half_q[3], x_base_q, y_base_q;
  factor_t factor_q;
  logic signed [29:0] wide_q;
  logic signed [17:0] high_q, folded_q;
  logic signed [5:0] top_q;
  logic [13:0] triple_q[2];

  function automatic logic [13:0] triple(logic [11:0] low);
    return 14'(low) + 14'({low, 1'b0});
  endfunction

  function automatic coef_t half(coef_t value);
    return (value >>> 1) + coef_t'(!value[0] ? 0 : value < 0 ? (1 + Q) / 2 : (1 - Q) / 2);
  endfunction

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      difference_q <= b_i - (inverse_i ? a_i : k_i);
      factor_q <= factor_i;
      wide_q <= 30'(difference_q) * 30'(factor_q);
      {high_q, triple_q[0]} <= {wide_q[29:12], triple(wide_q[11:0])};
      folded_q <= signed'(18'(triple_q[0])) - high_q;
      {top_q, triple_q[1]} <= {folded_q[17:12], triple(folded_q[11:0])};
      product_q <= signed'(16'(triple_q[1])) - 16'(top_q);

      sum_q[0] <= a_i + (inverse_i ? b_i : '0);
      sum_q[1] <= sum_q[0];
      half_q[0] <= half(sum_q[1]);
      half_q[1] <= half_q[0];
      half_q[2] <= half_q[1];
      x_base_q <= half_q[2];
      y_base_q <= inverse_i ? '0 : half_q[2];

      x_o <= x_base_q + (inverse_i ? '0 : product_q);
      y_o <= y_base_q - product_q;
    end
  end

endmodule
