// SPDX-License-Identifier: Apache-2.0
// A job's life in any core: it is taken, judged, run and reported, and then the core is wiped. A
// reset starts a wipe too, and no job is taken until one has run to its end.
module core_control
  import abi_pkg::*;
#(
    parameter int unsigned AddrBits  = 8,
    parameter bit          LateWipe  = 1'b0,  // leave a cycle before each wipe
    parameter bit          LateReady = 1'b0   // and one after it, before the next job
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic       job_valid_i,
    output logic       job_ready_o,
    output logic       done_o,
    output logic [7:0] status_o,

    output logic    clear_o,    // a reset, or the end of a job
    output logic    accept_o,
    input  logic    judge_i,    // once, with accept_o or after it
    input  status_e verdict_i,  // any but ok ends the job
    input  logic    amend_i,    // the job runs on with another status
    input  status_e amended_i,
    input  logic    finish_i,

    input  logic                rewipe_i,     // a wipe within the job
    input  logic [AddrBits-1:0] wipe_last_i,
    output logic                wipe_o,
    output logic [AddrBits-1:0] wipe_addr_o,  // from 0 to wipe_last_i, and 0 between wipes
    output logic                wiped_o       // with the last address
);

  logic dirty_q, busy_q, clean_q, clean;

  assign clear_o = !rst_ni || done_o;
  assign accept_o = job_valid_i && job_ready_o;
  assign wiped_o = wipe_o && wipe_addr_o == wipe_last_i;
  assign clean = wiped_o && !busy_q;

  always_ff @(posedge clk_i) begin
    if (clear_o) begin
      {job_ready_o, done_o, busy_q, clean_q, wipe_addr_o} <= '0;
      {dirty_q, wipe_o} <= {LateWipe, !LateWipe};
      status_o <= StatusPending;
    end else begin
      dirty_q <= LateWipe && rewipe_i;
      if (LateWipe ? dirty_q : rewipe_i) wipe_o <= 1'b1;
      if (wipe_o) wipe_addr_o <= wipe_addr_o + 1'b1;
      if (wiped_o) {wipe_o, wipe_addr_o} <= '0;

      clean_q <= clean;
      if (LateReady ? clean_q : clean) job_ready_o <= 1'b1;
      if (accept_o) {job_ready_o, busy_q} <= 2'b01;

      if (judge_i) status_o <= verdict_i;
      if (amend_i) status_o <= amended_i;
      done_o <= (judge_i && verdict_i != StatusOk) || finish_i;
    end
  end

endmodule
