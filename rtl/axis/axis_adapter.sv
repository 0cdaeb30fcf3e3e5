// SPDX-License-Identifier: Apache-2.0
// Puts any core behind two AXI4-Stream ports, a packet for each job.
//
//   request   a header, then its in_words of input
//   response  the output, then a word that holds the status
//
// Every request gets one response, and is read up to its TLAST whatever goes wrong. After any
// status but ok the core is reset, and the output may be short and must be discarded. Both ports
// have registers, which hold zeros when nothing is passing.
module axis_adapter
  import abi_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,

    input  logic        s_axis_tvalid,
    output logic        s_axis_tready,
    input  logic [63:0] s_axis_tdata,
    input  logic        s_axis_tlast,

    output logic        m_axis_tvalid,
    input  logic        m_axis_tready,
    output logic [63:0] m_axis_tdata,
    output logic        m_axis_tlast,

    output logic        core_rst_no,
    output logic        job_valid_o,
    input  logic        job_ready_i,
    output logic [ 7:0] job_op_o,
    output logic [ 7:0] job_variant_o,
    output logic [23:0] job_in_words_o,
    output logic [23:0] job_out_words_o,
    output logic        in_valid_o,
    input  logic        in_ready_i,
    output logic [63:0] in_data_o,
    input  logic        out_valid_i,
    output logic        out_ready_o,
    input  logic [63:0] out_data_i,
    input  logic        done_i,
    input  logic [ 7:0] status_i
);

  typedef enum logic [2:0] {
    Header,
    Offer,
    Run,
    Drain,
    Report
  } state_e;

  state_e state_q;
  logic [23:0] in_left_q, out_left_q;
  logic [7:0] status_q, verdict;
  logic ended_q;  // the request's last word has been taken
  logic running, feeding, wanting, misframed, surplus, finished;

  logic request_valid, request_ready, request_last, response_valid, response_ready;
  logic [63:0] request, response;

  stream_reg #(
      .Width(65)
  ) u_request (
      .clk_i,
      .rst_ni,
      .in_valid_i (s_axis_tvalid),
      .in_ready_o (s_axis_tready),
      .in_data_i  (s_axis_tvalid ? {s_axis_tlast, s_axis_tdata} : '0),
      .out_valid_o(request_valid),
      .out_ready_i(request_ready),
      .out_data_o ({request_last, request})
  );

  stream_reg #(
      .Width(65)
  ) u_response (
      .clk_i,
      .rst_ni,
      .in_valid_i (response_valid),
      .in_ready_o (response_ready),
      .in_data_i  (response_valid ? {state_q == Report, response} : '0),
      .out_valid_o(m_axis_tvalid),
      .out_ready_i(m_axis_tready),
      .out_data_o ({m_axis_tlast, m_axis_tdata})
  );

  assign running = state_q == Run;
  assign feeding = running && !ended_q && in_left_q != '0;
  assign wanting = running && out_left_q != '0;

  assign job_valid_o = state_q == Offer;
  assign in_valid_o = feeding && request_valid;
  assign in_data_o = request;
  assign request_ready = feeding ? in_ready_i : state_q == Header || (state_q == Drain && !ended_q);

  assign out_ready_o = wanting && response_ready;
  assign response_valid = wanting ? out_valid_i : state_q == Report;
  assign response = wanting ? out_data_i : 64'(status_q);

  assign misframed = ended_q != (in_left_q == '0);
  assign surplus = out_valid_i && !wanting;
  assign finished = running && (done_i || misframed || surplus);

  always_comb begin
    verdict = status_i;
    if (status_i == StatusOk && (in_left_q != '0 || out_left_q != '0)) verdict = StatusCoreFault;
    if (status_i == StatusPending || surplus) verdict = StatusCoreFault;
    if (misframed) verdict = StatusBadLength;
  end

  always_ff @(posedge clk_i) begin
    core_rst_no <= rst_ni && !(finished && verdict != StatusOk);
    if (request_valid && request_ready) ended_q <= request_last;
    if (in_valid_o && in_ready_i) in_left_q <= in_left_q - 1'b1;
    if (out_valid_i && out_ready_o) out_left_q <= out_left_q - 1'b1;

    unique case (state_q)
      Header:
      if (request_valid) begin
        {job_out_words_o, job_in_words_o, job_variant_o, job_op_o} <= request;
        {out_left_q, in_left_q} <= request[63:16];
        state_q <= Offer;
      end
      Offer: if (job_ready_i) state_q <= Run;
      Run:
      if (finished) begin
        status_q <= verdict;
        state_q  <= Drain;
      end
      Drain: if (ended_q) state_q <= Report;
      default: if (response_ready) state_q <= Header;
    endcase

    if (!rst_ni) state_q <= Header;
  end

endmodule
