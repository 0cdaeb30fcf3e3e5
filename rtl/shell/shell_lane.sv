// SPDX-License-Identifier: Apache-2.0
// Runs one job at a time on one core: feeds it, stores its output, judges how it ended, and writes
// the completion once memory has confirmed the output. Whatever the core does, the lane reads and
// writes only the job's segments, and hands the core nothing of another job.
//
// Both checksums are taken at the core's own ports, and belong to this lane alone. So a fault in
// anything that lanes share can spoil two runs of a job alike, but not their checksums with them.
module shell_lane
  import abi_pkg::*;
  import shell_pkg::*;
#(
    parameter int unsigned Index = 0
) (
    input logic clk_i,
    input logic rst_ni,
    input logic wipe_i,  // drops the job and zeroes the FIFOs; only while no burst is open

    output logic        idle_o,
    input  logic        start_i,      // only while idle
    input  job_t        job_i,
    input  logic [31:0] job_limit_i,
    output logic        counting_o,   // this cycle counts towards the job's `cycles`

    output logic   read_request_o,
    output burst_t read_burst_o,
    input  logic   read_grant_i,
    input  logic   read_open_i,
    input  logic   beat_i,
    input  word_t  beat_data_i,
    input  logic   beat_error_i,

    output logic   write_request_o,
    output burst_t write_burst_o,
    input  logic   write_grant_i,
    input  logic   write_open_i,
    input  logic   write_error_i,
    input  logic   write_pop_i,
    output word_t  write_data_o,

    output logic       core_abort_o,
    output logic       core_job_valid_o,
    input  logic       core_job_ready_i,
    output logic [7:0] core_op_o,
    output logic [7:0] core_variant_o,
    output offset_t    core_in_words_o,
    output offset_t    core_out_words_o,
    output logic       core_in_valid_o,
    input  logic       core_in_ready_i,
    output word_t      core_in_data_o,
    input  logic       core_out_valid_i,
    output logic       core_out_ready_o,
    input  word_t      core_out_data_i,
    input  logic       core_done_i,
    input  logic [7:0] core_status_i
);

  lane_state_e state_q, state_d;
  logic [7:0] status_q, verdict;
  logic [31:0] tag_q, elapsed_q, cycles_q, input_sum, output_sum;
  offset_t slot_q, produced_q;
  logic ok_q, sum_input_q, running, flush, produce, produced_all, complete;
  logic fetch_request, fetch_valid, drained, store_request, store_ready, store_busy;

  assign idle_o = state_q == LaneIdle;
  assign running = state_q == LaneRun;
  assign flush = wipe_i || state_q == LaneFlush;

  // The core's clock starts with its first input word, so the job waits for that word.
  assign core_job_valid_o = state_q == LaneOffer && ok_q && (fetch_valid || drained);
  assign core_in_valid_o = running && fetch_valid;
  assign core_out_ready_o = running && store_ready;
  assign core_abort_o = state_q == LaneDrain && !ok_q;

  assign produce = core_out_valid_i && core_out_ready_o;
  assign produced_all = produced_q == core_out_words_o;
  assign complete = drained && produced_all;
  assign counting_o = running && (!produced_all || core_out_words_o == '0);

  assign read_request_o = fetch_request && ok_q && state_q inside {LaneOffer, LaneRun};
  assign write_request_o = store_request &&
      (state_q == LaneReport || (ok_q && state_q inside {LaneRun, LaneDrain}));

  shell_fetch u_fetch (
      .clk_i,
      .rst_ni,
      .wipe_i     (flush),
      .start_i,
      .in0_i      (job_i.in0),
      .in1_i      (job_i.in1),
      .drained_o  (drained),
      .request_o  (fetch_request),
      .burst_o    (read_burst_o),
      .grant_i    (read_grant_i),
      .open_i     (read_open_i),
      .beat_i,
      .beat_data_i,
      .out_valid_o(fetch_valid),
      .out_ready_i(running && core_in_ready_i),
      .out_data_o (core_in_data_o)
  );

  // A failed job's sums are zeroed, as they may cover words that never reach memory.
  shell_checksum u_input_sum (
      .clk_i,
      .wipe_i (wipe_i || core_abort_o),
      .start_i(state_q == LaneOffer),
      .seed_i (tag_q ^ 32'({core_variant_o, core_op_o})),
      .add_i  (sum_input_q && core_in_valid_o && core_in_ready_i),
      .data_i (core_in_data_o),
      .sum_o  (input_sum)
  );

  shell_checksum u_output_sum (
      .clk_i,
      .wipe_i (wipe_i || core_abort_o),
      .start_i(state_q == LaneOffer),
      .seed_i (tag_q),
      .add_i  (produce),
      .data_i (core_out_data_i),
      .sum_o  (output_sum)
  );

  completion_t completion;
  segment_t completion_segment;
  word_t store_data;

  assign completion = '{
          tag: sum_input_q && ok_q ? input_sum : tag_q,
          status: status_q,
          core: 8'(Index),
          reserved: '0,
          cycles: cycles_q,
          checksum: output_sum
      };
  assign completion_segment = '{
          in_key: 1'b0,
          used: 1'b1,
          first: slot_q,
          last: slot_q | offset_t'(1)
      };

  always_comb begin
    unique case (state_q)
      LaneHeader:  store_data = completion[63:0];
      LaneTrailer: store_data = completion[127:64];
      default: store_data = core_out_data_i;
    endcase
  end

  shell_store u_store (
      .clk_i,
      .rst_ni,
      .wipe_i    (flush),
      .start_i   (start_i || state_q == LaneHeader),
      .segment_i (idle_o ? job_i.out : completion_segment),
      .busy_o    (store_busy),
      .in_valid_i((running && core_out_valid_i) || state_q inside {LaneHeader, LaneTrailer}),
      .in_ready_o(store_ready),
      .in_data_i (store_data),
      .request_o (store_request),
      .burst_o   (write_burst_o),
      .grant_i   (write_grant_i),
      .pop_i     (write_pop_i),
      .data_o    (write_data_o)
  );

  // What this cycle says about the job. The first failure stands.
  always_comb begin
    verdict = StatusOk;
    if ((beat_i && beat_error_i) || write_error_i) begin
      verdict = StatusBusError;
    end else if (running) begin
      if (produce && produced_all) verdict = StatusCoreFault;
      else if (core_done_i && core_status_i == StatusPending) verdict = StatusCoreFault;
      else if (core_done_i) verdict = core_status_i;
      else if (job_limit_i != '0 && elapsed_q == job_limit_i) verdict = StatusTimeout;
    end else if (state_q == LaneDrain && !complete) begin
      verdict = StatusCoreFault;
    end
  end

  always_comb begin
    state_d = state_q;
    unique case (state_q)
      LaneIdle: if (start_i) state_d = LaneOffer;
      LaneOffer: begin
        if (!ok_q) state_d = LaneDrain;
        else if (core_job_valid_o && core_job_ready_i) state_d = LaneRun;
      end
      LaneRun: if (!ok_q || core_done_i) state_d = LaneDrain;
      LaneDrain: begin
        if (!read_open_i && !write_open_i && (!ok_q || (complete && !store_busy))) begin
          state_d = LaneFlush;
        end
      end
      LaneFlush: state_d = LaneHeader;
      LaneHeader: state_d = LaneTrailer;
      LaneTrailer: state_d = LaneReport;
      LaneReport: if (!store_busy && !write_open_i) state_d = LaneIdle;
    endcase
  end

  always_ff @(posedge clk_i) begin
    state_q <= !rst_ni || wipe_i ? LaneIdle : state_d;

    if (start_i) begin
      status_q <= job_i.status;
      ok_q <= job_i.status == StatusOk;
      slot_q <= job_i.slot;
      tag_q <= job_i.tag;
      core_op_o <= job_i.op;
      core_variant_o <= job_i.variant;
      sum_input_q <= job_i.sum_input;
      core_in_words_o <= job_i.in_words;
      core_out_words_o <= job_i.out_words;
      produced_q <= '0;
      elapsed_q <= 32'd1;
      cycles_q <= '0;
    end else begin
      if (ok_q) begin
        status_q <= verdict;
        ok_q <= verdict == StatusOk;
      end
      if (produce) produced_q <= produced_q + 1'b1;
      if (running) elapsed_q <= elapsed_q + 1'b1;
      if (counting_o) cycles_q <= elapsed_q;
    end
  end

endmodule
