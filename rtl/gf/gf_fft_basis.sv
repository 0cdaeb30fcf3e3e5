// SPDX-License-Identifier: Apache-2.0
// The radix conversion of the additive FFT, on a stream of coefficients, highest first.
//
// Output i is the coefficient of the product of s_k / s_k(v_k) over the set bits k of i. A chain of
// long divisions finds them: that by s_k turns each run of 2^(k+1) coefficients into a quotient and
// then a remainder, which is the order in which the next division wants them.
//
// wipe_i must follow reset, and clears it in 2^Levels cycles.
module gf_fft_basis
  import gf_pkg::*;
#(
    parameter int unsigned M      = 13,
    parameter int unsigned Levels = 7
) (
    input logic clk_i,
    input logic wipe_i,

    input logic              in_valid_i,
    input logic [Levels-1:0] in_index_i,  // counts down to 0; leading zeros may be left out
    input logic [     M-1:0] in_data_i,

    output logic              out_valid_o,
    output logic [Levels-1:0] out_index_o,
    output logic [     M-1:0] out_data_o
);

  typedef struct packed {
    logic valid;
    logic [Levels-1:0] index;
    logic [M-1:0] data;
  } item_t;

  typedef logic [(1<<Levels)-1:0][M-1:0] scales_t;

  function automatic scales_t make_scales();
    scales_t scales = scales_t'(1);
    for (int k = 0; k < Levels; k++) begin
      gf_t norm = gf_fft_pkg::norm(M, k);
      for (int i = 0; i < 1 << k; i++) scales[(1<<k)+i] = M'(mul(M, gf_t'(scales[i]), norm));
    end
    return scales;
  endfunction

  localparam scales_t Scales = make_scales();

  item_t items[Levels];  // element k enters the division by s_k; s_0 = x needs none

  assign items[Levels-1] = '{in_valid_i, in_index_i, in_data_i};

  for (genvar k = 1; k < Levels; k++) begin : gen_divide
    localparam gf_fft_pkg::row_t Terms = gf_fft_pkg::terms(M, k);
    localparam int unsigned Length = (1 << k) - 1;

    logic [M-1:0] quotient_q[Length];  // newest first; each run ends by pushing out all of it
    item_t item_q;

    always_ff @(posedge clk_i) begin
      item_q.valid <= items[k].valid && !wipe_i;
      if (items[k].valid || wipe_i) begin
        automatic logic [M-1:0] rest = items[k].data;
        for (int j = 0; j < k; j++) rest ^= M'(mul(M, Terms[j], gf_t'(quotient_q[Length-(1<<j)])));
        if (wipe_i) rest = '0;
        quotient_q[0] <= items[k].index[k] ? rest : '0;
        for (int i = 1; i < Length; i++) quotient_q[i] <= quotient_q[i-1];
        item_q.index <= items[k].index;
        item_q.data  <= rest;
      end
    end

    assign items[k-1] = item_q;
  end

  item_t unscaled_q;
  logic [M-1:0] scale_q;

  always_ff @(posedge clk_i) begin
    unscaled_q <= items[0];
    scale_q <= Scales[items[0].index];
    out_valid_o <= unscaled_q.valid;
    out_index_o <= unscaled_q.index;
    if (wipe_i) out_data_o <= '0;
    else if (unscaled_q.valid) out_data_o <= M'(mul(M, gf_t'(scale_q), gf_t'(unscaled_q.data)));
  end

endmodule
