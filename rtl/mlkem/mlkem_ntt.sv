// SPDX-License-Identifier: Apache-2.0
// The NTT and its inverse (FIPS 203, algorithms 9 and 10) as one pipeline of 14 butterflies: a
// polynomial every 64 cycles, each about 130 cycles after it went in.
//
//   forward  takes quads in order, |x| <= 1664; gives them shuffled, |x| <= 8 * 1664
//   inverse  takes them shuffled, 1664 <= bound < 2^13; gives them in order, within that bound
//
// Write a coefficient's number as the bits c7..c0. The layers pair c7 down to c1, and c0 never. A
// quad holds c0 and one more bit, c1 at first; the other six count time. Before each layer a
// commutator trades the quad's bit for the one that the layer pairs. The inverse makes the same
// trades backwards, so both directions share every part.
//
// wipe_i must follow reset. Given zeros at the input, it clears the pipeline within 200 cycles.
module mlkem_ntt
  import mlkem_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,
    input logic wipe_i,

    input  logic  in_valid_i,
    output logic  in_ready_o,
    input  quad_t in_quad_i,
    input  logic  in_inverse_i,  // a change waits until the pipeline is empty
    input  poly_e in_poly_i,

    output logic  out_valid_o,
    input  logic  out_ready_i,
    output quad_t out_quad_o,
    output logic  out_inverse_o,
    output poly_e out_poly_o
);

  localparam int Layers = 7;

  // The distance of the trade before forward layer `layer`; there is none after the last.
  function automatic int unsigned distance(int layer);
    return layer == Layers ? 0 : layer == Layers - 1 ? 32 : 32 >> layer;
  endfunction

  // The constant of the butterflies at `position` in the pipeline, for quad `step` of its input.
  function automatic factor_t layer_factor(int position, logic inverse, index_t step);
    int layer = inverse ? Layers - 1 - position : position;
    int block = int'(shuffled(step)) >> (6 - layer);
    if (!inverse) return factor(twiddle(7'((1 << layer) + block)));
    // The butterfly gives w(a - b) where the standard, halved, has zeta (b - a) / 2.
    return factor(twiddle(7'((2 << layer) - 1 - block)) * ((Q - 1) / 2) % Q);
  endfunction

  logic inverse_q, advance, enable_q, offered, taken, starting, finished, room;
  logic [4:0] time_q;
  index_t in_index_q;
  logic [2:0] inside_q;  // polynomials begun and not finished: four at most
  logic first_q;
  quad_t quad_q;
  poly_e poly_q;

  // Element i enters commutator i; `traded_*` leave it.
  logic first[Layers+1], traded_valid[Layers+1];
  quad_t quad[Layers+1], traded_quad[Layers+1];
  poly_e poly[Layers+1], traded_poly[Layers+1];
  index_t traded_index[Layers+1];

  // The whole pipeline waits for a late quad, and runs on by itself between polynomials.
  // It follows its input a cycle late, so that its enable comes from a register.
  assign offered = in_valid_i && in_inverse_i == inverse_q;
  assign advance = wipe_i || (room && (offered || (in_index_q == '0 && inside_q != '0)));
  assign in_ready_o = room && in_inverse_i == inverse_q;
  assign taken = in_valid_i && in_ready_o;
  assign starting = taken && in_index_q == '0;
  assign finished = enable_q && traded_valid[Layers] && traded_index[Layers] == '1;

  always_ff @(posedge clk_i) begin
    enable_q <= rst_ni && advance;
    first_q  <= starting && !wipe_i;
    if (advance) quad_q <= in_quad_i;
    if (starting || wipe_i) poly_q <= in_poly_i;

    if (!rst_ni) time_q <= '0;
    else if (enable_q) time_q <= time_q + 1'b1;

    if (wipe_i) begin
      inverse_q  <= 1'b0;
      in_index_q <= '0;
      inside_q   <= '0;
    end else begin
      if (in_valid_i && inside_q == '0) inverse_q <= in_inverse_i;
      if (taken) in_index_q <= in_index_q + 1'b1;
      inside_q <= inside_q + 3'(starting) - 3'(finished);
    end
  end

  assign first[0] = first_q;
  assign quad[0]  = quad_q;
  assign poly[0]  = poly_q;

  for (genvar i = 0; i <= Layers; i++) begin : gen_trade
    mlkem_commutator #(
        .ForwardDistance(distance(i)),
        .InverseDistance(distance(Layers - i))
    ) u_commutator (
        .clk_i,
        .clear_i  (wipe_i),
        .enable_i (enable_q),
        .inverse_i(inverse_q),
        .time_i   (time_q),
        .first_i  (first[i]),
        .quad_i   (quad[i]),
        .poly_i   (poly[i]),
        .valid_o  (traded_valid[i]),
        .index_o  (traded_index[i]),
        .quad_o   (traded_quad[i]),
        .poly_o   (traded_poly[i])
    );
  end

  for (genvar i = 0; i < Layers; i++) begin : gen_layer
    factor_t factors[128];
    factor_t factor_q;

    for (genvar n = 0; n < 128; n++) begin : gen_factor
      localparam factor_t Factor = layer_factor(i, n >= 64, index_t'(n));
      assign factors[n] = Factor;
    end

    always_ff @(posedge clk_i) begin
      if (enable_q) factor_q <= factors[{inverse_q, traded_index[i]}];
    end

    for (genvar c0 = 0; c0 < 2; c0++) begin : gen_butterfly
      mlkem_butterfly u_butterfly (
          .clk_i,
          .enable_i (enable_q),
          .inverse_i(inverse_q),
          .a_i      (traded_quad[i][c0]),
          .b_i      (traded_quad[i][c0+2]),
          .factor_i (factor_q),
          .a_o      (quad[i+1][c0]),
          .b_o      (quad[i+1][c0+2])
      );
    end

    assign first[i+1] = traded_valid[i] && traded_index[i] == index_t'(MultiplyCycles + 1);
    assign poly[i+1]  = traded_poly[i];
  end

  logic [$bits(poly_e)-1:0] out_poly;
  assign out_poly_o = poly_e'(out_poly);

  stream_slack #(
      .Width($bits(quad_t) + $bits(poly_e) + 1)
  ) u_tail (
      .clk_i,
      .rst_ni    (!wipe_i),
      .room_o    (room),
      .in_valid_i(enable_q && traded_valid[Layers]),
      .in_data_i ({traded_quad[Layers], traded_poly[Layers], inverse_q}),
      .out_valid_o,
      .out_ready_i,
      .out_data_o({out_quad_o, out_poly, out_inverse_o})
  );

  holds_at_most_four_polynomials :
  assert property (@(posedge clk_i) disable iff (!rst_ni || wipe_i) inside_q <= 3'd4);

endmodule
