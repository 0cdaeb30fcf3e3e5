// SPDX-License-Identifier: Apache-2.0
// Registers with no LUT before them: banks that each have an enable, and a wide one whose enable
// comes through two levels of LUTs.
module wiring_sample #(
    parameter int Banks = 10,
    parameter int Wide  = 512
) (
    input  logic                  clk_i,
    input  logic [Banks-1:0]      load_i,
    input  logic [8:0]            data_i,
    input  logic [10:0]           conditions_i,
    input  logic [Wide-1:0]       wide_i,
    output logic [Banks-1:0][8:0] banks_o,
    output logic [Wide-1:0]       wide_o
);
  always_ff @(posedge clk_i) begin
    for (int i = 0; i < Banks; i++) if (load_i[i]) banks_o[i] <= data_i;
    if (^conditions_i) wide_o <= wide_i;
  end
endmodule
