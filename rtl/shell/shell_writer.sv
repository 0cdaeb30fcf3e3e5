// SPDX-License-Identifier: Apache-2.0
// The write half of the AXI master. A source asks only when it holds the whole burst, so the write
// data channel never pauses inside one. Data does not wait for its address to be accepted.
module shell_writer
  import shell_pkg::*;
#(
    parameter  int unsigned Sources    = 2,
    localparam int unsigned SourceBits = Sources > 1 ? $clog2(Sources) : 1
) (
    input logic clk_i,
    input logic rst_ni,

    input logic  enable_i,  // to take new bursts
    input logic  wipe_i,    // zeroes the data register; only while nothing is open
    input base_t base_i,

    input  logic [Sources-1:0] request_i,
    input  burst_t             burst_i  [Sources],
    output logic [Sources-1:0] grant_o,
    output logic [Sources-1:0] open_o,     // sources that still have a response to come
    output logic [Sources-1:0] error_o,    // a bad response, while still open

    input  word_t              data_i[Sources],
    output logic [Sources-1:0] pop_o,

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
    output logic        m_axi_bready
);

  logic [Sources-1:0] on_bus, oldest;

  // While one burst's data is sent the next waits in the issuer, so that no cycle is lost.
  logic granted, waiting_q, sending_q, advance, pop, follow;
  logic [SourceBits-1:0] next_source, source_q;
  len_t next_len, left_q;

  assign m_axi_bready = 1'b1;
  assign open_o = on_bus | error_o;

  assign advance = !m_axi_wvalid || m_axi_wready;
  assign pop = sending_q && advance;
  assign pop_o = pop ? Sources'(1) << source_q : '0;
  assign follow = !sending_q || (advance && left_q == '0);

  shell_issuer #(
      .Sources(Sources)
  ) u_issuer (
      .clk_i,
      .rst_ni,
      .enable_i        (enable_i && !waiting_q),
      .base_i,
      .key_base_i      (base_i),  // nothing can write to a key
      .request_i,
      .burst_i,
      .grant_o,
      .granted_o       (granted),
      .granted_source_o(next_source),
      .granted_len_o   (next_len),
      .valid_o         (m_axi_awvalid),
      .ready_i         (m_axi_awready),
      .addr_o          (m_axi_awaddr),
      .len_o           (m_axi_awlen),
      .open_o          (on_bus),
      .oldest_o        (oldest),
      .end_i           (m_axi_bvalid)
  );

  always_ff @(posedge clk_i) begin
    if (follow) begin
      source_q <= next_source;
      left_q   <= next_len;
    end else if (advance) begin
      left_q <= left_q - 1'b1;
    end

    if (wipe_i) m_axi_wdata <= '0;
    else if (pop) m_axi_wdata <= data_i[source_q];
    if (pop) m_axi_wlast <= left_q == '0;

    if (!rst_ni) begin
      waiting_q <= 1'b0;
      sending_q <= 1'b0;
      m_axi_wvalid <= 1'b0;
      error_o <= '0;
    end else begin
      waiting_q <= (granted || waiting_q) && !follow;
      if (follow) sending_q <= granted || waiting_q;
      if (advance) m_axi_wvalid <= sending_q;
      error_o <= m_axi_bvalid && m_axi_bresp != 2'b00 ? oldest : '0;
    end
  end

endmodule
