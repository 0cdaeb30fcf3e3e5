// SPDX-License-Identifier: Apache-2.0
// Cuts a stream of 64-bit words into groups that are longer than a word, lowest bits first, at a
// word a cycle. stream_unpack is for shorter groups. Reset wipes it.
module stream_widen #(
    parameter int unsigned Unit  = 16,  // a power of two, at most 32
    parameter int unsigned Units = 7    // in a group
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic        in_valid_i,
    output logic        in_ready_o,
    input  logic [63:0] in_data_i,

    output logic                  out_valid_o,
    input  logic                  out_ready_i,
    output logic [Unit*Units-1:0] out_data_o
);

  localparam int unsigned WordUnits = 64 / Unit;
  localparam int unsigned KeptBits = Unit * (Units - 1);
  typedef logic [$clog2(Units)-1:0] units_t;

  logic [KeptBits-1:0] kept_q;  // the latest bits
  logic [KeptBits+63:0] window;
  units_t last_q;  // the group's last unit, counted from the start of the next word
  logic ends;

  assign in_ready_o = !out_valid_o || out_ready_i;
  assign window = {in_data_i, kept_q};
  assign ends = last_q < units_t'(WordUnits);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      kept_q <= '0;
      last_q <= units_t'(Units - 1);
      out_valid_o <= 1'b0;
      out_data_o <= '0;
    end else if (in_ready_o) begin
      out_valid_o <= in_valid_i && ends;
      if (in_valid_i) begin
        kept_q <= window[64+:KeptBits];
        last_q <= last_q + (ends ? units_t'(Units) : '0) - units_t'(WordUnits);
        out_data_o <= (Unit * Units)'(window >> {last_q[$clog2(WordUnits)-1:0], $clog2(Unit)'(0)});
      end
    end
  end

endmodule
