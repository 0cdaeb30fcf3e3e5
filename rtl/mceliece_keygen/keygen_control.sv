// SPDX-License-Identifier: Apache-2.0
// A job's life in the core: it is checked, its seed is read, and attempts follow until one
// succeeds. The blocks are wiped after every attempt; only the seed and a count outlast one.
module keygen_control
  import abi_pkg::*;
  import keygen_pkg::*;
  import mceliece_keygen_abi_pkg::OpKeygen, mceliece_keygen_abi_pkg::OpKeygenF;
#(
    parameter int unsigned Variant     = 1,
    parameter int unsigned OutputWords = 100,
    parameter int unsigned WipeCycles  = 64
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic        job_valid_i,
    output logic        job_ready_o,
    input  logic [ 7:0] job_op_i,
    input  logic [ 7:0] job_variant_i,
    input  logic [23:0] job_in_words_i,
    input  logic [23:0] job_out_words_i,
    output logic        done_o,
    output logic [ 7:0] status_o,

    input  logic        in_valid_i,
    output logic        in_ready_o,
    input  logic [63:0] in_data_i,

    output logic         semi_o,       // the job is for a semi-systematic key
    output logic         attempt_o,    // one is under way
    output logic         restart_o,    // or the last one failed
    output logic [255:0] seed_o,
    output logic [ 15:0] failures_o,
    input  logic         failed_i,
    input  logic [255:0] next_seed_i,  // with failed_i
    input  logic         finished_i,

    output logic       wipe_o,      // never in the cycle after an attempt
    output wipe_addr_t wipe_addr_o
);

  logic [2:0] wanted_q;  // words of the seed
  status_e verdict, status_q;
  logic dirty_q, accept, wiped, semi;

  assign semi = job_op_i == OpKeygenF;

  always_comb begin
    if (!(job_op_i inside {OpKeygen, OpKeygenF}) || job_variant_i != 8'(Variant)) begin
      verdict = StatusUnsupported;
    end else if (job_in_words_i != 24'd4 || job_out_words_i != 24'(OutputWords) + 24'(semi)) begin
      verdict = StatusBadLength;
    end else begin
      verdict = StatusOk;
    end
  end

  assign accept = job_valid_i && job_ready_o;
  assign wiped = wipe_addr_o == wipe_addr_t'(WipeCycles - 1);
  assign status_o = status_q;
  assign in_ready_o = wanted_q != '0;

  always_ff @(posedge clk_i) begin
    if (!rst_ni || done_o) begin
      {job_ready_o, done_o, attempt_o, restart_o, seed_o, failures_o, wanted_q} <= '0;
      {semi_o, wipe_o, wipe_addr_o} <= '0;
      dirty_q <= 1'b1;
      status_q <= StatusPending;
    end else begin
      if (dirty_q) {dirty_q, wipe_o} <= 2'b01;
      if (wipe_o) wipe_addr_o <= wiped ? '0 : wipe_addr_o + 1'b1;
      if (wiped) {wipe_o, restart_o, attempt_o, job_ready_o} <= {2'b00, restart_o, !restart_o};

      if (accept) begin
        job_ready_o <= 1'b0;
        semi_o <= semi;
        status_q <= verdict;
        if (verdict == StatusOk) wanted_q <= 3'd4;
      end
      if (in_valid_i && in_ready_o) begin
        seed_o <= {in_data_i, seed_o[255:64]};
        wanted_q <= wanted_q - 1'b1;
        attempt_o <= wanted_q == 3'd1;
      end

      if (attempt_o && failed_i) begin
        {attempt_o, restart_o, dirty_q} <= 3'b011;
        seed_o <= next_seed_i;
        failures_o <= failures_o + 1'b1;
      end
      done_o <= (accept && verdict != StatusOk) || (attempt_o && finished_i);
    end
  end

endmodule
