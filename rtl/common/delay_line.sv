// SPDX-License-Identifier: Apache-2.0
// Delays a word by a fixed number of enabled cycles.
module delay_line #(
    parameter int unsigned Width  = 1,
    parameter int unsigned Cycles = 1   // at least 1
) (
    input  logic             clk_i,
    input  logic             enable_i,
    input  logic [Width-1:0] data_i,
    output logic [Width-1:0] data_o
);

  logic [Width-1:0] taps_q[Cycles];

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      taps_q[0] <= data_i;
      for (int i = 1; i < Cycles; i++) taps_q[i] <= taps_q[i-1];
    end
  end

  assign data_o = taps_q[Cycles-1];

endmodule
