// SPDX-License-Identifier: Apache-2.0
// Each burst lies in the segment and in one block, unless the segment ends before it starts, as a
// bad descriptor's may.
module shell_splitter_props
  import shell_pkg::*;
  import formal_pkg::*;
(
    input logic     clk_i,
    input logic     rst_ni,
    input logic     load_i,
    input segment_t segment_i,
    input logic     busy_o,
    input logic     valid_o,
    input logic     take_i,
    input burst_t   burst_o,
    input offset_t  last_q,
    input logic     final_q
);

  segment_t segment_q;
  offset_t end_of_burst;

  always_ff @(posedge clk_i) if (load_i) segment_q <= segment_i;

  assign end_of_burst = final_q ? last_q : burst_o.offset | offset_t'(BlockWords - 1);

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      lemma_load_when_free : assert (!$past(rst_ni && load_i && busy_o));
      lemma_take_when_valid : assert (!$past(rst_ni && take_i && !valid_o));

      lemma_valid_when_busy : assert (valid_o -> busy_o);
      lemma_segment_is_kept :
      assert (busy_o -> segment_q.used && last_q == segment_q.last &&
          burst_o.in_key == segment_q.in_key);
      if (busy_o && is_ordered(segment_q)) begin
        lemma_offset_in_segment :
        assert (burst_o.offset >= segment_q.first && burst_o.offset <= last_q);
        if (valid_o) begin
          lemma_burst_is_allowed : assert (in_segment(burst_o, segment_q));
          lemma_burst_is_longest :
          assert (final_q == (burst_o.offset >> LenBits == last_q >> LenBits) &&
              last_of(burst_o) == end_of_burst);
        end
      end
    end

endmodule

bind shell_splitter shell_splitter_props u_props (.*);
