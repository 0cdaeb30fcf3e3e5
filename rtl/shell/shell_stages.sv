// SPDX-License-Identifier: Apache-2.0
// Counts the cycles that a job spends in each stage. The counters share one adder and a small RAM.
module shell_stages
  import abi_pkg::Stages;
(
    input logic clk_i,
    input logic rst_ni,

    input logic       restart_i,
    input logic       count_i,
    input logic [2:0] stage_i,

    input  logic [ 2:0] index_i,
    output logic [31:0] cycles_o  // two cycles behind
);

  logic [31:0] cycles_q[Stages];
  logic [Stages-1:0] seen_q;  // the others count as zero
  logic [2:0] stage_q;
  logic count_q;

  assign cycles_o = seen_q[index_i] ? cycles_q[index_i] : '0;

  always_ff @(posedge clk_i) begin
    stage_q <= stage_i;
    if (count_q) cycles_q[stage_q] <= (seen_q[stage_q] ? cycles_q[stage_q] : '0) + 1'b1;
    if (!rst_ni || restart_i) begin
      count_q <= 1'b0;
      seen_q  <= '0;
    end else begin
      count_q <= count_i;
      if (count_q) seen_q[stage_q] <= 1'b1;
    end
  end

endmodule
