// SPDX-License-Identifier: Apache-2.0
// The transform's factors, a row for each step of a layer.
//
// Butterfly p of the 512 in layer l has psi^((2m + 1) 2^(9 - l)), with m the top l bits of p, over
// 18 for the butterfly's own factors. Its inverse is minus the factor of butterfly 511 - p, so the
// inverse transform reads the same table backwards. In early layers, steps share rows.
module newhope_twiddles
  import newhope_pkg::*;
#(
    parameter int unsigned Butterflies = 8,
    localparam int unsigned StepBits = 9 - $clog2(Butterflies)
) (
    input logic                clk_i,
    input logic                enable_i,
    input logic [         3:0] layer_i,
    input logic [StepBits-1:0] step_i,

    output logic [Butterflies-1:0][13:0] factors_o  // signed, two cycles later
);

  localparam int unsigned Steps = 1 << StepBits;
  localparam int unsigned Rows = (11 - StepBits) * Steps;
  typedef logic [$clog2(Rows)-1:0] row_t;
  typedef logic [Butterflies-1:0][13:0] factors_t;

  // Rows 2^l and up are layer l's, until a layer has one for each step.
  function automatic factors_t factors_of(int unsigned row);
    factors_t factors = '0;
    int unsigned layer = row < Steps ? $clog2(row + 1) - 1 : row / Steps + StepBits - 1;
    for (int unsigned k = 0; k < Butterflies; k++) begin
      int unsigned p = row % Steps * Butterflies + k;
      int unsigned m = row < Steps ? row - (1 << layer) : p >> (9 - layer);
      factors[k] = 14'(fraction(power(Psi, (2 * m + 1) << (9 - layer)), 18));
    end
    return factors;
  endfunction

  function automatic factors_t [Rows-1:0] make_table();
    factors_t [Rows-1:0] rows;
    for (int unsigned row = 0; row < Rows; row++) rows[row] = factors_of(row == 0 ? 1 : row);
    return rows;
  endfunction

  localparam factors_t [Rows-1:0] Table = make_table();

  // One loop in one initial block is the form of a ROM that every synthesiser knows.
  (* rom_style = "block" *) logic [14*Butterflies-1:0] table_q[Rows];
  row_t row_q;

  initial for (int unsigned row = 0; row < Rows; row++) table_q[row] = Table[row];

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      row_q <= layer_i <= 4'(StepBits) ? row_t'({1'b1, step_i}) >> (4'(StepBits) - layer_i) :
          row_t'({layer_i - 4'(StepBits - 1), step_i});
      factors_o <= table_q[row_q];
    end
  end

endmodule
