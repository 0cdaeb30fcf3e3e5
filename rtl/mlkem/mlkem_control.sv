// SPDX-License-Identifier: Apache-2.0
// A job's life in the core: it is checked, run and reported, and then the core is wiped.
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
  logic running_q, accept;
  status_e verdict, status_q;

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

  assign accept = job_valid_i && job_ready_o;
  assign status_o = status_q;
  assign refuse_o = status_q != StatusOk;
  assign work_o = '{
          generate_key: 8'(op_o) inside {OpKeygen, OpKeygenExpanded, OpDecapSeed},
          encode_secret: 8'(op_o) inside {OpKeygenExpanded, OpDecapSeed},
          decrypt: 8'(op_o) inside {OpDecap, OpDecapSeed}
      };

  always_ff @(posedge clk_i) begin
    if (!rst_ni || done_o) begin
      job_ready_o <= 1'b0;
      start_o <= 1'b0;
      running_q <= 1'b0;
      done_o <= 1'b0;
      status_q <= StatusPending;
      op_o <= '0;
      rank_o <= '0;
      wipe_o <= 1'b1;
      wipe_addr_o <= '0;
    end else begin
      if (wipe_o) begin
        wipe_addr_o <= wipe_addr_o + 1'b1;
        wipe_o <= wipe_addr_o != '1;
        job_ready_o <= wipe_addr_o == '1;
      end

      if (accept) begin
        job_ready_o <= 1'b0;
        status_q <= verdict;
        op_o <= job_op_i[2:0];
        rank_o <= job_variant_i[2:0];
      end
      start_o <= accept && verdict == StatusOk;
      if (start_o) running_q <= 1'b1;
      done_o <= (accept && verdict != StatusOk) || (running_q && finished_i);

      // The input checks of sections 7.2 and 7.3. A job that fails one runs on, and emits zeros.
      if (running_q && key_unreduced_i && 8'(op_o) == OpEncap) status_q <= StatusInvalidPublicKey;
      if (running_q && wrong_hash_i) status_q <= StatusInvalidPrivateKey;
      // The shell reports a job that ends without a status as a fault of the core.
      if (running_q && fault_i) status_q <= StatusPending;
    end
  end

endmodule
