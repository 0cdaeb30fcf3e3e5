// SPDX-License-Identifier: Apache-2.0
// Turns t distinct positions into the words of a vector of n bits, in order, at 32 bits a cycle.
//
// Every position is compared with every chunk of 32 bits, so no address depends on one. Position p
// adds 2^(p mod 16) times 1 or 2^16 to the chunk that holds it, and times 0 to the others. As the
// positions differ, these sums never carry; as sums of products, they cost DSP blocks, not LUTs.
// The blocks form short chains, each link a cycle behind the one before.
//
// It works on a copy of the positions, while the sampler draws the next ones.
module mceliece_encap_expand
  import mceliece_encap_pkg::*;
  import mceliece_pkg::*;
#(
    parameter int unsigned T = 119,
    parameter int unsigned N = 6960
) (
    input logic clk_i,
    input logic rst_ni,
    input logic wipe_i,  // for 16 cycles after a reset, while the positions are zero

    input  logic           error_valid_i,
    output logic           error_ready_o,
    input  place_t [T-1:0] error_places_i,

    output logic           word_valid_o,
    output logic    [63:0] word_data_o,
    output column_t        word_column_o,
    output logic           word_last_o
);

  localparam int unsigned Links = T < 8 ? T : 8;
  localparam int unsigned Latency = Links + 3;  // from a chunk's number to its bits

  typedef logic [7:0] chunk_t;

  chunk_t chunks_q[Links];  // the chunk that each link is at
  logic [Latency:0] flowing_q;
  logic upper_q, run, load;
  logic [31:0] sums[T];

  assign error_ready_o = flowing_q == '0;
  assign load = (error_valid_i && error_ready_o) || wipe_i;
  assign run = !error_ready_o || wipe_i;

  // A chain runs from a high index down to a multiple of Links.
  for (genvar i = 0; i < T; i++) begin : gen_place
    localparam int unsigned Link = Links - 1 - i % Links;
    localparam bit First = Link == 0 || i == T - 1;

    place_t place_q;
    logic [4:0] agrees_q;
    logic [16:0] scale_q;
    // Vivado would otherwise be free to put a product that only steers bits into LUTs.
    (* use_dsp = "yes" *) logic [31:0] term_q, sum_q;

    assign sums[i] = sum_q;

    always_ff @(posedge clk_i) begin
      if (load) place_q <= error_places_i[i];
      if (run) begin
        agrees_q <= agreement(15'(place_q.position[12:5]), 15'(chunks_q[Link]));
        scale_q <= {place_q.position[4], 15'b0, !place_q.position[4]} & {17{&agrees_q}};
        term_q <= place_q.one_hot * scale_q;
        sum_q <= First ? term_q : term_q + sums[(i+1)%T];
      end
    end
  end

  function automatic logic [31:0] any_chain();
    logic [31:0] bits = '0;
    for (int i = 0; i < T; i += Links) bits |= sums[i];
    return bits;
  endfunction

  assign word_last_o = !flowing_q[Latency];

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      for (int i = 0; i < Links; i++) chunks_q[i] <= '0;
      {flowing_q, upper_q, word_valid_o, word_data_o, word_column_o} <= '0;
    end else begin
      flowing_q <= flowing_q << 1;
      if (error_ready_o) begin
        flowing_q[0] <= error_valid_i;
        chunks_q[0]  <= '0;
      end else begin
        flowing_q[0] <= flowing_q[0] && chunks_q[0] != chunk_t'(2 * words_of(N) - 1);
        chunks_q[0]  <= chunks_q[0] + 1'b1;
        for (int i = 1; i < Links; i++) chunks_q[i] <= chunks_q[i-1];
      end

      if (flowing_q[Latency]) begin
        word_data_o <= {any_chain(), word_data_o[63:32]};
        upper_q <= !upper_q;
      end
      word_valid_o <= upper_q;
      if (word_valid_o) word_column_o <= word_last_o ? '0 : word_column_o + 1'b1;
    end
  end

endmodule
