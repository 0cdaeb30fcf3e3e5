// SPDX-License-Identifier: Apache-2.0
// The read half of the AXI master. A source asks only for what it has room for, so the read data
// channel never stalls.
module shell_reader
  import shell_pkg::*;
#(
    parameter int unsigned Sources = 2
) (
    input logic clk_i,
    input logic rst_ni,

    input logic  enable_i,  // to take new bursts
    input logic  wipe_i,    // zeroes the data register; only while nothing is open
    input base_t base_i,
    input base_t key_base_i,

    input  logic [Sources-1:0] request_i,
    input  burst_t             burst_i  [Sources],
    output logic [Sources-1:0] grant_o,
    output logic [Sources-1:0] open_o,     // sources that still have words to come

    output logic [Sources-1:0] beat_o,
    output word_t              beat_data_o,  // zero with an error
    output logic               beat_error_o,

    output logic [63:0] m_axi_araddr,
    output logic [ 7:0] m_axi_arlen,
    output logic        m_axi_arvalid,
    input  logic        m_axi_arready,
    input  logic [63:0] m_axi_rdata,
    input  logic [ 1:0] m_axi_rresp,
    input  logic        m_axi_rlast,
    input  logic        m_axi_rvalid,
    output logic        m_axi_rready
);

  logic [Sources-1:0] on_bus, oldest;
  logic error;

  assign m_axi_rready = 1'b1;
  assign error = m_axi_rvalid && m_axi_rresp != 2'b00;
  assign open_o = on_bus | beat_o;

  logic unused_granted;
  logic [(Sources > 1 ? $clog2(Sources) : 1)-1:0] unused_source;
  len_t unused_len;

  shell_issuer #(
      .Sources(Sources)
  ) u_issuer (
      .clk_i,
      .rst_ni,
      .enable_i,
      .base_i,
      .key_base_i,
      .request_i,
      .burst_i,
      .grant_o,
      .granted_o       (unused_granted),
      .granted_source_o(unused_source),
      .granted_len_o   (unused_len),
      .valid_o         (m_axi_arvalid),
      .ready_i         (m_axi_arready),
      .addr_o          (m_axi_araddr),
      .len_o           (m_axi_arlen),
      .open_o          (on_bus),
      .oldest_o        (oldest),
      .end_i           (m_axi_rvalid && m_axi_rlast)
  );

  always_ff @(posedge clk_i) begin
    beat_o <= rst_ni && m_axi_rvalid ? oldest : '0;
    beat_error_o <= rst_ni && error;
    if (wipe_i || error) beat_data_o <= '0;
    else if (m_axi_rvalid) beat_data_o <= m_axi_rdata;
  end

endmodule
