// SPDX-License-Identifier: Apache-2.0
// The core interface's rules, as assertions. Bind it into a core, or set it beside one.
module core_rules
  import abi_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,

    input logic        job_valid_i,
    input logic        job_ready_o,
    input logic [23:0] job_in_words_i,
    input logic [23:0] job_out_words_i,
    input logic        in_valid_i,
    input logic        in_ready_o,
    input logic        out_valid_o,
    input logic        out_ready_i,
    input logic [63:0] out_data_o,
    input logic        done_o,
    input logic [ 7:0] status_o
);

  // Registers start with any contents, and a core's parts may take a few cycles to follow a reset.
  localparam int unsigned SettleCycles = 4;

  /* verilator lint_off PROCASSINIT */
  logic was_reset_q = 1'b0;
  /* verilator lint_on PROCASSINIT */
  logic [SettleCycles-1:0] settled_q;
  logic busy_q, done_q, stalled_q, taken, given;
  logic [23:0] in_left_q, out_left_q;
  logic [63:0] offered_q;

  assign taken = in_valid_i && in_ready_o;
  assign given = out_valid_o && out_ready_i;

  always @(posedge clk_i) if (!rst_ni) was_reset_q <= 1'b1;

  always_ff @(posedge clk_i) begin
    settled_q <= {settled_q[SettleCycles-2:0], 1'b1};
    done_q <= done_o;
    stalled_q <= out_valid_o && !out_ready_i;
    offered_q <= out_valid_o ? out_data_o : '0;
    if (taken) in_left_q <= in_left_q - 1'b1;
    if (given) out_left_q <= out_left_q - 1'b1;
    if (job_valid_i && job_ready_o) begin
      {busy_q, in_left_q, out_left_q} <= {1'b1, job_in_words_i, job_out_words_i};
    end
    if (!rst_ni || done_o) {busy_q, stalled_q, in_left_q, out_left_q} <= '0;
    if (!rst_ni) {settled_q, done_q} <= '0;
  end

  always @(posedge clk_i) begin
    if (was_reset_q && rst_ni) begin
      one_job_at_a_time : assert (!(busy_q && job_ready_o));
      wipes_after_a_job_and_after_reset : assert (!(job_ready_o && (done_q || !settled_q[0])));
      done_ends_a_job : assert (!done_o || busy_q);
      ok_means_every_word_has_moved :
      assert (!(done_o && status_o == StatusOk) || (in_left_q == '0 && out_left_q == '0));
      if (settled_q[SettleCycles-1]) begin
        stalled_output_holds : assert (!stalled_q || (out_valid_o && out_data_o == offered_q));
        takes_only_the_input_of_its_job : assert (!taken || in_left_q != '0);
        gives_only_the_output_of_its_job : assert (!out_valid_o || out_left_q != '0);
      end
    end
  end

endmodule
