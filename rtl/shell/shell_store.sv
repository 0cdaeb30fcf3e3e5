// SPDX-License-Identifier: Apache-2.0
// A lane's output side: gathers words in a FIFO, and asks to write each burst once it is all there.
module shell_store
  import shell_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,
    input logic wipe_i,  // forgets the segment at once, and zeroes a word of the FIFO a cycle

    input  logic     start_i,    // only while not busy
    input  segment_t segment_i,
    output logic     busy_o,     // part of the segment has not been granted

    input  logic  in_valid_i,
    output logic  in_ready_o,
    input  word_t in_data_i,

    output logic   request_o,
    output burst_t burst_o,
    input  logic   grant_i,
    input  logic   pop_i,      // only for words of a granted burst, from two cycles after the grant
    output word_t  data_o
);

  level_t spare_q;  // words in the FIFO that belong to no granted burst
  logic granted_q;  // a grant counts a cycle late, off the arbiter's path, as the splitter pauses
  logic offered, push, unused_valid;

  assign push = in_valid_i && in_ready_o;
  assign request_o = offered && spare_q > level_t'(burst_o.len);

  shell_splitter u_splitter (
      .clk_i,
      .rst_ni (rst_ni && !wipe_i),
      .load_i (start_i),
      .segment_i,
      .busy_o,
      .valid_o(offered),
      .take_i (grant_i),
      .burst_o
  );

  stream_fifo #(
      .Width($bits(word_t)),
      .Depth(FifoDepth)
  ) u_fifo (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .in_valid_i,
      .in_ready_o,
      .in_data_i,
      .out_valid_o(unused_valid),
      .out_ready_i(pop_i),
      .out_data_o (data_o)
  );

  always_ff @(posedge clk_i) begin
    if (!rst_ni || wipe_i) begin
      granted_q <= 1'b0;
      spare_q   <= '0;
    end else begin
      granted_q <= grant_i;
      // The complement of len is -(len + 1).
      spare_q   <= spare_q + (granted_q ? ~level_t'(burst_o.len) : '0) + level_t'(push);
    end
  end

endmodule
