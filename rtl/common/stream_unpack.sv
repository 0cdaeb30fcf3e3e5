// SPDX-License-Identifier: Apache-2.0
// Cuts a stream of 64-bit words into groups of bits, lowest first, at a group a cycle.
//
// Each word says how long its groups are, in units of Unit bits. The length may change only where
// a group ends on a word boundary. Reset wipes it.
module stream_unpack #(
    parameter int unsigned Unit     = 4,   // a power of two, at most 32
    parameter int unsigned MaxUnits = 12,  // shorter than a word
    parameter int unsigned TagBits  = 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                       in_valid_i,
    output logic                       in_ready_o,
    input  logic [               63:0] in_data_i,
    input  logic [$clog2(64/Unit)-1:0] in_units_i,  // 1 to MaxUnits
    input  logic [        TagBits-1:0] in_tag_i,

    output logic                     out_valid_o,
    input  logic                     out_ready_i,
    output logic [Unit*MaxUnits-1:0] out_data_o,    // bits above the group mean nothing
    output logic [      TagBits-1:0] out_tag_o,     // of the word in which the group ends
    output logic                     out_aligned_o  // the group ends that word
);

  typedef logic [$clog2(64/Unit)-1:0] units_t;

  logic [63:Unit] word_q;  // the last word taken; its lowest unit is always spent
  units_t left_q, units_q, start, left_d;
  logic need_word, advance;

  assign need_word = left_q == '0 || left_q < units_q;
  assign advance = !out_valid_o || out_ready_i;
  assign in_ready_o = advance && need_word;
  // Both wrap modulo the units in a word.
  assign left_d = left_q - (need_word ? in_units_i : units_q);
  assign start = ~left_q;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      word_q <= '0;
      left_q <= '0;
      units_q <= '0;
      out_valid_o <= 1'b0;
      out_data_o <= '0;
      out_tag_o <= '0;
    end else if (advance) begin
      out_valid_o <= in_valid_i || !need_word;
      if (in_valid_i || !need_word) begin
        left_q <= left_d;
        out_data_o <= (Unit * MaxUnits)'({in_data_i, word_q} >> {start, $clog2(Unit)'(0)});
      end
      if (in_valid_i && need_word) begin
        word_q <= in_data_i[63:Unit];
        units_q <= in_units_i;
        out_tag_o <= in_tag_i;
      end
    end
  end

  assign out_aligned_o = left_q == '0;

endmodule
