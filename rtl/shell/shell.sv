// SPDX-License-Identifier: Apache-2.0
// Everything between the register bus, the memory port and the cores. docs/shell.md has the block
// diagram and the rules of the core interface.
module shell
  import shell_pkg::*;
#(
    parameter int unsigned Cores     = 1,
    parameter int unsigned Family    = 0,
    parameter logic [31:0] Variants  = '0,
    parameter logic [63:0] BuildHash = '0
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic        reg_write_i,
    input  logic        reg_write_whole_i,
    input  logic [11:0] reg_write_addr_i,
    input  logic [31:0] reg_write_data_i,
    input  logic [11:0] reg_read_addr_i,
    output logic [31:0] reg_read_data_o,

    output logic [63:0] m_axi_araddr,
    output logic [ 7:0] m_axi_arlen,
    output logic        m_axi_arvalid,
    input  logic        m_axi_arready,
    input  logic [63:0] m_axi_rdata,
    input  logic [ 1:0] m_axi_rresp,
    input  logic        m_axi_rlast,
    input  logic        m_axi_rvalid,
    output logic        m_axi_rready,
    output logic [63:0] m_axi_awaddr,
    output logic [ 7:0] m_axi_awlen,
    output logic        m_axi_awvalid,
    input  logic        m_axi_awready,
    output logic [63:0] m_axi_wdata,
    output logic        m_axi_wlast,
    output logic        m_axi_wvalid,
    input  logic        m_axi_wready,
    input  logic [ 1:0] m_axi_bresp,
    input  logic        m_axi_bvalid,
    output logic        m_axi_bready,

    output logic       core_rst_no     [Cores],
    output logic       core_job_valid_o[Cores],
    input  logic       core_job_ready_i[Cores],
    output logic [7:0] core_op_o       [Cores],
    output logic [7:0] core_variant_o  [Cores],
    output offset_t    core_in_words_o [Cores],
    output offset_t    core_out_words_o[Cores],
    output logic       core_in_valid_o [Cores],
    input  logic       core_in_ready_i [Cores],
    output word_t      core_in_data_o  [Cores],
    input  logic       core_out_valid_i[Cores],
    output logic       core_out_ready_o[Cores],
    input  word_t      core_out_data_i [Cores],
    input  logic       core_done_i     [Cores],
    input  logic [7:0] core_status_i   [Cores],
    input  logic [2:0] core0_stage_i
);

  // The reader's sources: the lanes, then these.
  localparam int unsigned Dispatch = Cores;
  localparam int unsigned Ring = Cores + 1;
  localparam int unsigned Readers = Cores + 2;

  logic [Readers-1:0] read_request, read_grant, read_open, beat;
  burst_t read_burst[Readers];
  word_t beat_data;
  logic beat_error;

  logic [Cores-1:0] write_request, write_grant, write_open, write_error, write_pop;
  burst_t write_burst[Cores];
  word_t write_data[Cores];

  logic wipe, wiping, pending, completed, bad_batch, run, halt, scrub, dispatched, job_valid;
  base_t ring_base, read_base, write_base, key_base;
  offset_t ring_entry, jobs, input_words, output_words, key_words;
  logic [31:0] job_limit, batch_cycles, stage_cycles;
  logic [Cores-1:0] lane_idle, lane_start, core_ready;
  job_t job;

  shell_regs #(
      .Cores    (Cores),
      .Family   (Family),
      .Variants (Variants),
      .BuildHash(BuildHash)
  ) u_regs (
      .clk_i,
      .rst_ni,
      .write_i       (reg_write_i),
      .write_whole_i (reg_write_whole_i),
      .write_addr_i  (reg_write_addr_i),
      .write_data_i  (reg_write_data_i),
      .read_addr_i   (reg_read_addr_i),
      .read_data_o   (reg_read_data_o),
      .wipe_o        (wipe),
      .pending_o     (pending),
      .ring_base_o   (ring_base),
      .ring_entry_o  (ring_entry),
      .job_limit_o   (job_limit),
      .completed_i   (completed),
      .wiping_i      (wiping),
      .read_error_i  (beat_error),
      .write_error_i (|write_error),
      .bad_batch_i   (bad_batch),
      .batch_cycles_i(batch_cycles),
      .stage_cycles_i(stage_cycles)
  );

  shell_batch u_batch (
      .clk_i,
      .rst_ni,
      .wipe_i        (wipe),
      .wiping_o      (wiping),
      .pending_i     (pending),
      .ring_base_i   (ring_base),
      .ring_entry_i  (ring_entry),
      .completed_o   (completed),
      .bad_batch_o   (bad_batch),
      .batch_cycles_o(batch_cycles),
      .request_o     (read_request[Ring]),
      .burst_o       (read_burst[Ring]),
      .grant_i       (read_grant[Ring]),
      .open_i        (read_open[Ring]),
      .beat_i        (beat[Ring]),
      .beat_data_i   (beat_data),
      .beat_error_i  (beat_error),
      .run_o         (run),
      .read_base_o   (read_base),
      .write_base_o  (write_base),
      .key_base_o    (key_base),
      .jobs_o        (jobs),
      .input_words_o (input_words),
      .output_words_o(output_words),
      .key_words_o   (key_words),
      .finished_i    (dispatched && &lane_idle),
      .halt_o        (halt),
      .bus_idle_i    (read_open == '0 && write_open == '0),
      .scrub_o       (scrub),
      .cores_ready_i (&core_ready)
  );

  shell_dispatch u_dispatch (
      .clk_i,
      .rst_ni        (rst_ni && !scrub),
      .run_i         (run),
      .jobs_i        (jobs),
      .input_words_i (input_words),
      .output_words_i(output_words),
      .key_words_i   (key_words),
      .done_o        (dispatched),
      .request_o     (read_request[Dispatch]),
      .burst_o       (read_burst[Dispatch]),
      .grant_i       (read_grant[Dispatch]),
      .open_i        (read_open[Dispatch]),
      .beat_i        (beat[Dispatch]),
      .beat_data_i   (beat_data),
      .beat_error_i  (beat_error),
      .job_valid_o   (job_valid),
      .job_ready_i   (|lane_idle),
      .job_o         (job)
  );

  // The lowest idle lane, so that a lone job goes to core 0.
  assign lane_start = job_valid ? lane_idle & (~lane_idle + 1'b1) : '0;

  for (genvar i = 0; i < Cores; i++) begin : g_lane
    logic abort, counting;

    assign core_ready[i] = core_job_ready_i[i];
    always_ff @(posedge clk_i) core_rst_no[i] <= rst_ni && !halt && !abort;

    shell_lane #(
        .Index(i)
    ) u_lane (
        .clk_i,
        .rst_ni,
        .wipe_i          (scrub),
        .idle_o          (lane_idle[i]),
        .start_i         (lane_start[i]),
        .job_i           (job),
        .job_limit_i     (job_limit),
        .counting_o      (counting),
        .read_request_o  (read_request[i]),
        .read_burst_o    (read_burst[i]),
        .read_grant_i    (read_grant[i]),
        .read_open_i     (read_open[i]),
        .beat_i          (beat[i]),
        .beat_data_i     (beat_data),
        .beat_error_i    (beat_error),
        .write_request_o (write_request[i]),
        .write_burst_o   (write_burst[i]),
        .write_grant_i   (write_grant[i]),
        .write_open_i    (write_open[i]),
        .write_error_i   (write_error[i]),
        .write_pop_i     (write_pop[i]),
        .write_data_o    (write_data[i]),
        .core_abort_o    (abort),
        .core_job_valid_o(core_job_valid_o[i]),
        .core_job_ready_i(core_job_ready_i[i]),
        .core_op_o       (core_op_o[i]),
        .core_variant_o  (core_variant_o[i]),
        .core_in_words_o (core_in_words_o[i]),
        .core_out_words_o(core_out_words_o[i]),
        .core_in_valid_o (core_in_valid_o[i]),
        .core_in_ready_i (core_in_ready_i[i]),
        .core_in_data_o  (core_in_data_o[i]),
        .core_out_valid_i(core_out_valid_i[i]),
        .core_out_ready_o(core_out_ready_o[i]),
        .core_out_data_i (core_out_data_i[i]),
        .core_done_i     (core_done_i[i]),
        .core_status_i   (core_status_i[i])
    );

    if (i == 0) begin : g_profiled
      shell_stages u_stages (
          .clk_i,
          .rst_ni,
          .restart_i(lane_start[i]),
          .count_i  (counting),
          .stage_i  (core0_stage_i),
          .index_i  (reg_read_addr_i[4:2]),
          .cycles_o (stage_cycles)
      );
    end else begin : g_unprofiled
      logic unused_counting;
      assign unused_counting = counting;
    end
  end

  shell_reader #(
      .Sources(Readers)
  ) u_reader (
      .enable_i    (!halt && !scrub),
      .wipe_i      (scrub),
      .base_i      (read_base),
      .key_base_i  (key_base),
      .request_i   (read_request),
      .burst_i     (read_burst),
      .grant_o     (read_grant),
      .open_o      (read_open),
      .beat_o      (beat),
      .beat_data_o (beat_data),
      .beat_error_o(beat_error),
      .*
  );

  shell_writer #(
      .Sources(Cores)
  ) u_writer (
      .enable_i (run),
      .wipe_i   (scrub),
      .base_i   (write_base),
      .request_i(write_request),
      .burst_i  (write_burst),
      .grant_o  (write_grant),
      .open_o   (write_open),
      .error_o  (write_error),
      .data_i   (write_data),
      .pop_o    (write_pop),
      .*
  );

endmodule
