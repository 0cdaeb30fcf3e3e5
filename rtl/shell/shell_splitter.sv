// SPDX-License-Identifier: Apache-2.0
// Cuts a segment into bursts, at block boundaries. It offers one every second cycle at most.
module shell_splitter
  import shell_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,

    input  logic     load_i,     // only while not busy
    input  segment_t segment_i,
    output logic     busy_o,

    output logic   valid_o,
    input  logic   take_i,   // only while valid
    output burst_t burst_o
);

  offset_t offset_q, last_q;
  len_t len_q;
  logic in_key_q, in_last_block, final_q;

  assign in_last_block = offset_q[OffsetBits-1:LenBits] == last_q[OffsetBits-1:LenBits];
  assign burst_o = '{in_key: in_key_q, offset: offset_q, len: len_q};

  always_ff @(posedge clk_i) begin
    if (load_i) begin
      in_key_q <= segment_i.in_key;
      offset_q <= segment_i.first;
      last_q   <= segment_i.last;
    end else if (take_i) begin
      offset_q <= {offset_q[OffsetBits-1:LenBits] + 1'b1, len_t'(0)};
    end
    if (busy_o) begin
      final_q <= in_last_block;
      len_q   <= (in_last_block ? last_q[LenBits-1:0] : '1) - offset_q[LenBits-1:0];
    end

    if (!rst_ni) begin
      busy_o  <= 1'b0;
      valid_o <= 1'b0;
    end else begin
      if (load_i) busy_o <= segment_i.used;
      else if (take_i && final_q) busy_o <= 1'b0;
      valid_o <= busy_o && !take_i;
    end
  end

endmodule
