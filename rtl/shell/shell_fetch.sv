// SPDX-License-Identifier: Apache-2.0
// A lane's input side: reads two segments into a FIFO. It asks for a burst only while the FIFO has
// room for all that can be in flight.
module shell_fetch
  import shell_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,
    input logic wipe_i,  // forgets the job at once, and zeroes a word of the FIFO a cycle

    input  logic     start_i,   // only while drained
    input  segment_t in0_i,
    input  segment_t in1_i,
    output logic     drained_o, // every word has been read and handed on

    output logic   request_o,
    output burst_t burst_o,
    input  logic   grant_i,
    input  logic   open_i,
    input  logic   beat_i,
    input  word_t  beat_data_i,

    output logic  out_valid_o,
    input  logic  out_ready_i,
    output word_t out_data_o
);

  segment_t second_q;
  level_t level_q;
  logic busy, offered, switch, pop, unused_room;

  assign switch = second_q.used && !busy;
  assign pop = out_valid_o && out_ready_i;
  assign request_o = offered && level_q < level_t'(FifoDepth - MaxInFlight);
  assign drained_o = !busy && !second_q.used && !open_i && level_q == '0;

  shell_splitter u_splitter (
      .clk_i,
      .rst_ni   (rst_ni && !wipe_i),
      .load_i   (start_i || switch),
      .segment_i(second_q.used ? second_q : in0_i),
      .busy_o   (busy),
      .valid_o  (offered),
      .take_i   (grant_i),
      .burst_o
  );

  stream_fifo #(
      .Width($bits(word_t)),
      .Depth(FifoDepth)
  ) u_fifo (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .in_valid_i(beat_i),
      .in_ready_o(unused_room),
      .in_data_i (beat_data_i),
      .out_valid_o,
      .out_ready_i,
      .out_data_o
  );

  always_ff @(posedge clk_i) begin
    if (start_i) second_q <= in1_i;
    else if (switch) second_q.used <= 1'b0;

    if (!rst_ni || wipe_i) begin
      second_q.used <= 1'b0;
      level_q <= '0;
    end else if (beat_i != pop) begin
      level_q <= level_q + (pop ? '1 : level_t'(1));
    end
  end

endmodule
