// SPDX-License-Identifier: Apache-2.0
// SHA-3 and SHAKE on streams of words, at a round a cycle.
//
// Three parts work at once: one gathers the next block, one permutes, one hands out the block
// before. A message therefore costs 24 cycles a permutation and two more, with input and output.
//
// A message is any number of whole words and then a last word, which holds 0 to 7 bytes and is
// zero above them. Reset wipes everything.
module keccak_sponge
  import keccak_pkg::*;
#(
    parameter int unsigned TagBits   = 1,
    parameter int unsigned CountBits = 8   // at least 5
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                      in_valid_i,
    output logic                      in_ready_o,
    input  lane_t                     in_data_i,
    input  function_e                 in_function_i,  // the same for a whole message
    input  logic                      in_last_i,
    // With the last word:
    input  logic      [          2:0] in_bytes_i,     // its length
    input  logic      [CountBits-1:0] in_words_i,     // output words wanted, at least 1
    input  logic      [  TagBits-1:0] in_tag_i,       // comes back with each of them

    output logic                out_valid_o,
    input  logic                out_ready_i,
    output lane_t               out_data_o,
    output logic                out_last_o,
    output logic  [TagBits-1:0] out_tag_o
);

  typedef struct packed {
    function_e fn;
    logic last;  // the block ends its message
    logic [CountBits-1:0] words;
    logic [TagBits-1:0] tag;
  } message_t;

  // Gather

  lane_t block_q[MaxRate];
  message_t block_message_q;
  logic [4:0] fill_q;
  logic full_q, accept, absorb;
  lane_t padded;

  assign in_ready_o = !full_q;
  assign accept = in_valid_i && in_ready_o;
  assign padded = in_data_i | (in_last_i ? 64'(domain(in_function_i)) << {in_bytes_i, 3'b0} : '0);

  always_ff @(posedge clk_i) begin
    if (!rst_ni || absorb) begin
      for (int i = 0; i < MaxRate; i++) block_q[i] <= '0;
      block_message_q <= '0;
      fill_q <= '0;
      full_q <= 1'b0;
    end else if (accept) begin
      for (int i = 0; i < MaxRate; i++) if (fill_q == 5'(i)) block_q[i] <= padded;
      block_message_q <= '{in_function_i, in_last_i, in_words_i, in_tag_i};
      fill_q <= fill_q + 1'b1;
      full_q <= in_last_i || fill_q == rate(in_function_i) - 1'b1;
    end
  end

  // The gathered block, with the closing bit of the padding.
  function automatic state_t whole_block();
    state_t block = '0;
    for (int i = 0; i < MaxRate; i++) begin
      block[i] = block_q[i];
      block[i][63] |= block_message_q.last && rate(block_message_q.fn) == 5'(i + 1);
    end
    return block;
  endfunction

  // Permute

  state_t state_q;
  message_t message_q;  // `words` counts those not yet handed to the output
  logic [4:0] round_q;
  logic permuting_q;
  logic squeezable_q;  // the state holds a block of output
  logic more_q;  // and the message wants another after it
  logic last_round, idle, wants_block, squeeze, step;

  assign last_round = round_q == 5'(Rounds - 1);
  assign idle = !permuting_q && !squeezable_q;
  assign wants_block = idle || (last_round && !message_q.last);
  assign squeeze = squeezable_q && !out_valid_o;
  assign step = squeezable_q ? squeeze && more_q : full_q || !wants_block;
  assign absorb = step && wants_block;

  // Each block is added to the output of a round, in the LUT that computes chi. For a message's
  // first block that is a round of the zeroed state, which without iota is zero.
  always_ff @(posedge clk_i) begin
    if (!rst_ni || (squeeze && !more_q)) begin
      state_q <= '0;
    end else if (step) begin
      state_q <= round(state_q, idle ? '0 : RoundBits[round_q]) ^
          (wants_block ? whole_block() : '0);
    end
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      message_q <= '0;
      round_q <= '0;
      permuting_q <= 1'b0;
      squeezable_q <= 1'b0;
      more_q <= 1'b0;
    end else begin
      if (squeeze) begin
        squeezable_q <= 1'b0;
        message_q.words <= message_q.words - CountBits'(rate(message_q.fn));
      end
      if (absorb) message_q <= block_message_q;
      if (step) begin
        if (!idle) round_q <= last_round ? '0 : round_q + 1'b1;
        permuting_q <= !(last_round && message_q.last);
        squeezable_q <= last_round && message_q.last;
        more_q <= message_q.words > CountBits'(rate(message_q.fn));
      end
    end
  end

  // Hand out

  lane_t output_q[MaxRate];
  logic [4:0] lane_q, last_lane_q;
  logic final_q;  // the block is the last of its message

  assign out_data_o = output_q[lane_q];
  assign out_last_o = final_q && lane_q == last_lane_q;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      for (int i = 0; i < MaxRate; i++) output_q[i] <= '0;
      out_valid_o <= 1'b0;
      out_tag_o <= '0;
      lane_q <= '0;
      last_lane_q <= '0;
      final_q <= 1'b0;
    end else if (squeeze) begin
      for (int i = 0; i < MaxRate; i++) output_q[i] <= state_q[i];
      out_valid_o <= 1'b1;
      out_tag_o <= message_q.tag;
      last_lane_q <= (more_q ? rate(message_q.fn) : 5'(message_q.words)) - 1'b1;
      final_q <= !more_q;
    end else if (out_valid_o && out_ready_i) begin
      out_valid_o <= lane_q != last_lane_q;
      lane_q <= lane_q == last_lane_q ? '0 : lane_q + 1'b1;
    end
  end

endmodule
