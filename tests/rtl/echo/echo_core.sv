// SPDX-License-Identifier: Apache-2.0
// A core for tests of the shell and the driver. family.toml describes its operations.
module echo_core
  import abi_pkg::*;
  import echo_abi_pkg::*;
#(
    parameter int unsigned ThinkCycles = 20,
    parameter int unsigned WipeCycles  = 20
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic        job_valid_i,
    output logic        job_ready_o,
    input  logic [ 7:0] job_op_i,
    input  logic [ 7:0] job_variant_i,
    input  logic [23:0] job_in_words_i,
    input  logic [23:0] job_out_words_i,

    input  logic        in_valid_i,
    output logic        in_ready_o,
    input  logic [63:0] in_data_i,

    output logic        out_valid_o,
    input  logic        out_ready_i,
    output logic [63:0] out_data_o,

    output logic       done_o,
    output logic [7:0] status_o,
    output logic [2:0] stage_o
);

  typedef enum logic [2:0] {
    Wipe,
    Idle,
    Copy,
    Absorb,
    Think,
    Emit,
    Done
  } state_e;

  state_e state_q;
  logic [23:0] in_left_q, out_left_q;
  logic [15:0] wait_q;
  logic [63:0] sum_q;
  logic plus_one_q, hang_q, copying;

  assign copying = state_q == Copy && in_left_q != '0;
  assign job_ready_o = state_q == Idle;
  assign in_ready_o = copying ? out_ready_i : state_q == Absorb && in_left_q != '0;
  assign out_valid_o = copying ? in_valid_i : state_q == Emit && out_left_q != '0;
  assign out_data_o = (copying ? in_data_i : sum_q) + 64'(plus_one_q);
  assign done_o = state_q == Done;

  always_comb begin
    unique case (state_q)
      Absorb: stage_o = StageAbsorb;
      Think: stage_o = StageThink;
      Emit: stage_o = StageEmit;
      default: stage_o = StageCopy;
    endcase
  end

  always_ff @(posedge clk_i) begin
    wait_q <= state_q inside {Wipe, Think} ? wait_q + 1'b1 : '0;
    if (in_valid_i && in_ready_o) begin
      in_left_q <= in_left_q - 1'b1;
      sum_q <= sum_q + in_data_i;
    end
    if (out_valid_o && out_ready_i) begin
      out_left_q <= out_left_q - 1'b1;
      sum_q <= sum_q + 1'b1;
    end

    unique case (state_q)
      Wipe: begin
        sum_q <= '0;
        if (wait_q == 16'(WipeCycles)) state_q <= Idle;
      end
      Idle:
      if (job_valid_i) begin
        state_q <= job_op_i == OpCopy ? Copy : Absorb;
        status_o <= StatusOk;
        in_left_q <= job_in_words_i;
        out_left_q <= job_out_words_i;
        plus_one_q <= job_variant_i == VariantPlusOne;
        hang_q <= job_op_i == OpHang;
        unique case (job_op_i)
          OpSum, OpHang: ;
          OpCopy:
          if (job_in_words_i != job_out_words_i) begin
            state_q  <= Done;
            status_o <= StatusBadLength;
          end
          OpReject: begin
            in_left_q  <= job_in_words_i >> 1;
            out_left_q <= '0;
            status_o   <= StatusInvalidPublicKey;
          end
          OpReadLess: in_left_q <= job_in_words_i - 1'b1;
          OpReadMore: in_left_q <= job_in_words_i + 1'b1;
          OpWriteLess: out_left_q <= job_out_words_i - 1'b1;
          OpWriteMore: out_left_q <= '1;
          OpNoStatus: status_o <= StatusPending;
          default: begin
            state_q  <= Done;
            status_o <= StatusUnsupported;
          end
        endcase
        if (!(job_variant_i inside {VariantPlain, VariantPlusOne})) begin
          state_q  <= Done;
          status_o <= StatusUnsupported;
        end
      end
      Copy: if (in_left_q == '0) state_q <= Done;
      Absorb: if (in_left_q == '0) state_q <= Think;
      Think: if (wait_q == 16'(ThinkCycles) && !hang_q) state_q <= Emit;
      Emit: if (out_left_q == '0) state_q <= Done;
      default: state_q <= Wipe;
    endcase

    if (!rst_ni) begin
      state_q <= Wipe;
      wait_q  <= '0;
    end
  end

endmodule
