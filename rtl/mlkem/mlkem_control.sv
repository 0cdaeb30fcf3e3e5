// SPDX-License-Identifier: Apache-2.0
// Checks a job's header, says what work it needs, and gathers the reasons to refuse it.
module mlkem_control
  import abi_pkg::*;
  import mlkem_abi_pkg::*;
  import mlkem_pkg::*;
  import mlkem_program_pkg::*;
(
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

    output logic        start_o,
    output logic  [2:0] op_o,
    output rank_t       rank_o,
    output work_t       work_o,
    input  logic        finished_i,
    input  logic        key_unreduced_i,
    input  logic        wrong_hash_i,
    input  logic        fault_i,
    output logic        refuse_o,

    output logic       wipe_o,      // for 256 cycles, after reset and after each job
    output logic [7:0] wipe_addr_o
);

  logic [19:0] lengths[64];  // words in and out, by operation and rank

  for (genvar op = 0; op < 8; op++) begin : gen_op
    localparam program_t Program = program_of(3'(op));
    for (genvar rank = 0; rank < 8; rank++) begin : gen_rank
      localparam int In = job_words(Program, rank_t'(rank), 1'b0);
      localparam int Out = job_words(Program, rank_t'(rank), 1'b1);
      assign lengths[8*op+rank] = {10'(In), 10'(Out)};
    end
  end

  logic [9:0] in_words, out_words;
  logic running_q, clear, accept, bad_public_key, unused_wiped;
  status_e verdict, amended;

  assign {in_words, out_words} = lengths[{job_op_i[2:0], job_variant_i[2:0]}];

  always_comb begin
    if (!(job_op_i inside {OpKeygen, OpKeygenExpanded, OpEncap, OpDecap, OpDecapSeed}) ||
        !(job_variant_i inside {VariantMlKem512, VariantMlKem768, VariantMlKem1024})) begin
      verdict = StatusUnsupported;
    end else if (job_in_words_i != 24'(in_words) || job_out_words_i != 24'(out_words)) begin
      verdict = StatusBadLength;
    end else begin
      verdict = StatusOk;
    end
  end

  assign refuse_o = status_o != StatusOk;
  assign work_o = '{
          generate_key: 8'(op_o) inside {OpKeygen, OpKeygenExpanded, OpDecapSeed},
          encode_secret: 8'(op_o) inside {OpKeygenExpanded, OpDecapSeed},
          decrypt: 8'(op_o) inside {OpDecap, OpDecapSeed}
      };

  // The input checks of sections 7.2 and 7.3. A job that fails one runs on, and emits zeros. The
  // shell reports a job that ends without a status as a fault of the core.
  assign bad_public_key = key_unreduced_i && 8'(op_o) == OpEncap;
  assign amended = fault_i ? StatusPending :
      wrong_hash_i ? StatusInvalidPrivateKey : StatusInvalidPublicKey;

  core_control #(
      .AddrBits(8)
  ) u_life (
      .clk_i,
      .rst_ni,
      .job_valid_i,
      .job_ready_o,
      .done_o,
      .status_o,
      .clear_o    (clear),
      .accept_o   (accept),
      .judge_i    (accept),
      .verdict_i  (verdict),
      .amend_i    (running_q && (bad_public_key || wrong_hash_i || fault_i)),
      .amended_i  (amended),
      .finish_i   (running_q && finished_i),
      .rewipe_i   (1'b0),
      .wipe_last_i(8'hFF),
      .wipe_o,
      .wipe_addr_o,
      .wiped_o    (unused_wiped)
  );

  always_ff @(posedge clk_i) begin
    if (clear) begin
      {start_o, running_q, op_o, rank_o} <= '0;
    end else begin
      if (accept) {op_o, rank_o} <= {job_op_i[2:0], job_variant_i[2:0]};
      start_o <= accept && verdict == StatusOk;
      if (start_o) running_q <= 1'b1;
    end
  end

endmodule
