// SPDX-License-Identifier: Apache-2.0
// The decoder's lanes: a multiplier each, the vectors in LUT RAM, the window, and a tree that sums
// across them. A vector longer than the array is worked on a slice at a time, lowest first.
//
// All is bit-sliced, as in gf_mul. An operation's factor is chosen in the cycle in which it is
// given, its result is written in the next, and its sum and zeros show in the third.
//
// wipe_i clears everything once wipe_addr_i has counted through the rows.
module mceliece_array
  import mceliece_decoder_pkg::*;
#(
    parameter int unsigned M       = 13,
    parameter int unsigned Lanes   = 120,
    parameter int unsigned Slices  = 1,
    parameter int unsigned Vectors = 4,
    parameter bit          Search  = 1'b0  // the result Horner is needed
) (
    input logic     clk_i,
    input logic     wipe_i,
    input address_t wipe_addr_i,

    // The window shifts up, and a block's weights beside its first slice.
    input logic         push_i,
    input logic         clear_i,    // what was there before
    input logic [M-1:0] element_i,
    input logic [M-1:0] weight_i,
    input logic         scaling_i,  // the next cycle's operation takes scalar_i

    input logic [  6:0] slice_i,
    input address_t     operand_i,
    input factor_e      factor_i,
    input logic [M-1:0] scalar_i,   // zero if the factor is Window or Held
    input logic         partial_i,  // the product is kept, and added to the next
    input result_e      result_i,
    input logic [M-1:0] feed_i,
    input logic         write_i,
    input address_t     target_i,

    output logic [    M-1:0] sum_o,
    output logic [Lanes-1:0] zeros_o
);

  localparam int unsigned Length = Slices * Lanes;

  typedef logic [Lanes-1:0] plane_t;
  typedef logic [$clog2(Vectors*Slices)-1:0] row_t;

  row_t operand_q, target_q;
  logic [M-1:0] feed_q;
  logic first_q, partial_q, shifted_q, horner_q, weights_q, write_q;
  logic unused;

  assign unused = ^{operand_i, target_i, wipe_addr_i, scaling_i};

  always_ff @(posedge clk_i) begin
    operand_q <= row_t'(operand_i);
    target_q <= row_t'(wipe_i ? wipe_addr_i : target_i);
    write_q <= write_i || wipe_i;
    first_q <= slice_i == '0;
    partial_q <= partial_i;
    shifted_q <= result_i == Shifted;
    horner_q <= Search && result_i == Horner;
    weights_q <= result_i == Weights;
    feed_q <= feed_i;
  end

  plane_t [M-1:0] operands, factors, products, results;

  gf_mul #(
      .M    (M),
      .Lanes(Lanes)
  ) u_multiply (
      .a_i      (operands),
      .b_i      (factors),
      .product_o(products)
  );

  for (genvar i = 0; i < M; i++) begin : gen_plane
    (* ram_style = "distributed" *) plane_t vectors_q[1<<$bits(row_t)];
    logic [Length-1:0] window_q;
    plane_t block_q, factor_q, term_q, result_q, offered, total, result;
    logic carry_q, unused_top;

    if (Slices > 1) begin : gen_slices
      assign offered = factor_i == Window ? window_q[Lanes*slice_i+:Lanes] : '0;
    end else begin : gen_copy
      // A copy of the window that a scalar's operation zeroes and the next push restores. The
      // flip-flops' own resets and sets then choose the factor, which saves a LUT for each bit.
      always_ff @(posedge clk_i) begin
        if (wipe_i || scaling_i || clear_i) offered[Lanes-1:1] <= '0;
        else if (push_i) offered[Lanes-1:1] <= window_q[Lanes-2:0];
        if (wipe_i || scaling_i) offered[0] <= 1'b0;
        else if (push_i) offered[0] <= element_i[i];
      end
    end

    assign operands[i] = vectors_q[operand_q];
    assign unused_top = window_q[Length-1];
    assign factors[i] = factor_q;
    assign total = products[i] ^ term_q;
    assign result = weights_q ? block_q :
        shifted_q ? Lanes'({total, first_q ? feed_q[i] : carry_q}) :
        total ^ {Lanes{horner_q && feed_q[i]}};

    always_ff @(posedge clk_i) begin
      if (wipe_i || clear_i) window_q[Length-1:1] <= '0;
      else if (push_i) window_q[Length-1:1] <= window_q[Length-2:0];
      if (wipe_i) window_q[0] <= 1'b0;
      else if (push_i) window_q[0] <= element_i[i];

      if (wipe_i) block_q <= '0;
      else if (push_i) block_q <= Lanes'({block_q, weight_i[i]});

      if (scalar_i[i]) factor_q <= '1;
      else if (factor_i != Held) factor_q <= offered;

      if (write_q) vectors_q[target_q] <= result;
      if (!partial_q) carry_q <= total[Lanes-1];
      term_q   <= partial_q && !wipe_i ? total : '0;
      result_q <= shifted_q ? '0 : result;
    end

    assign results[i] = result_q;
    assign sum_o[i]   = ^result_q;
  end

  always_comb begin
    zeros_o = '1;
    for (int i = 0; i < M; i++) zeros_o &= ~results[i];
  end

endmodule
