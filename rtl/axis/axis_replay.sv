// SPDX-License-Identifier: Apache-2.0
// A test bench's host: sends the requests of the file +answers=FILE with random pauses, and stops
// the simulation with an error unless every response is the file's.
//
// The file is for $readmemh. Each word has 17 digits, and the first says what the others are:
// 0 a request's word, 1 its last, 2 a response's word, 3 its last.
module axis_replay #(
    parameter int unsigned MaxWords      = 1 << 18,
    parameter int unsigned MaxIdleCycles = 20_000_000
) (
    output logic clk_o,
    output logic rst_no,

    output logic        s_axis_tvalid,
    input  logic        s_axis_tready,
    output logic [63:0] s_axis_tdata,
    output logic        s_axis_tlast,

    input  logic        m_axis_tvalid,
    output logic        m_axis_tready,
    input  logic [63:0] m_axis_tdata,
    input  logic        m_axis_tlast
);

  logic [67:0] words[MaxWords+1];
  logic [64:0] requests[$], responses[$];
  int unsigned sent = 0, checked = 0, jobs = 0, idle = 0, cycles = 0;

  initial begin
    string file;
    if (!$value$plusargs("answers=%s", file)) $fatal(1, "give the known answers as +answers=FILE");
    foreach (words[i]) words[i] = '1;
    $readmemh(file, words);
    if (words[MaxWords] !== '1) $fatal(1, "%s has over %0d words", file, MaxWords);
    foreach (words[i]) begin
      if (words[i][67:65] == 3'd0) requests.push_back(words[i][64:0]);
      if (words[i][67:65] == 3'd1) responses.push_back(words[i][64:0]);
    end
    if (responses.size() == 0) $fatal(1, "%s has no answers", file);
    clk_o = 1'b0;
    forever #5 clk_o = !clk_o;
  end

  assign rst_no = cycles > 1;

  always @(posedge clk_o) begin
    cycles <= cycles + 1;
    idle <= idle + 1;
    m_axis_tready <= $urandom_range(3) != 0;
    if (!rst_no) begin
      s_axis_tvalid <= 1'b0;
    end else if (!s_axis_tvalid || s_axis_tready) begin
      s_axis_tvalid <= 1'b0;
      if (sent < requests.size() && $urandom_range(3) != 0) begin
        {s_axis_tvalid, s_axis_tlast, s_axis_tdata} <= {1'b1, requests[sent]};
        sent <= sent + 1;
      end
    end

    if (rst_no && m_axis_tvalid && m_axis_tready) begin
      if ({m_axis_tlast, m_axis_tdata} !== responses[checked]) begin
        $fatal(1, "FAIL: job %0d gave %h for %h", jobs + 1, {m_axis_tlast, m_axis_tdata},
               responses[checked]);
      end
      idle <= 0;
      checked <= checked + 1;
      if (m_axis_tlast) jobs <= jobs + 1;
    end

    if (checked == responses.size()) begin
      $display("PASS: %0d jobs in %0d cycles", jobs, cycles);
      $finish;
    end
    if (idle == MaxIdleCycles) $fatal(1, "FAIL: job %0d does not answer", jobs + 1);
  end

endmodule
