// SPDX-License-Identifier: Apache-2.0
// Joins groups of bits into 64-bit words, lowest first, at a group a cycle. A word leaves as soon
// as it is full. Reset wipes it.
module stream_pack #(
    parameter int unsigned Unit     = 4,  // a power of two, at most 32
    parameter int unsigned MaxUnits = 12  // shorter than a word
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic                       in_valid_i,
    output logic                       in_ready_o,
    input  logic [  Unit*MaxUnits-1:0] in_data_i,   // zero above the group
    input  logic [$clog2(64/Unit)-1:0] in_units_i,  // its length in units of Unit bits

    output logic        out_valid_o,
    input  logic        out_ready_i,
    output logic [63:0] out_data_o
);

  localparam int unsigned GroupBits = Unit * MaxUnits;

  logic [$clog2(64/Unit)-1:0] fill_q;
  // Two words wide: the output, and what spilled over from the group that filled it.
  logic [63+GroupBits:0] buffer_q;

  assign in_ready_o = !out_valid_o || out_ready_i;
  assign out_data_o = buffer_q[63:0];

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      buffer_q <= '0;
      fill_q <= '0;
      out_valid_o <= 1'b0;
    end else if (in_ready_o) begin
      if (in_valid_i || out_valid_o) begin
        buffer_q <= (out_valid_o ? buffer_q >> 64 : (64 + GroupBits)'(buffer_q[63:0])) |
            (in_valid_i ? (64 + GroupBits)'(in_data_i) << {fill_q, $clog2(Unit)'(0)} : '0);
      end
      {out_valid_o, fill_q} <= {1'b0, fill_q} + (in_valid_i ? {1'b0, in_units_i} : '0);
    end
  end

endmodule
