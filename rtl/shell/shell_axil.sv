// SPDX-License-Identifier: Apache-2.0
// AXI4-Lite slave. It answers every access with OKAY, two cycles after it is offered: on a Zynq,
// no answer hangs the CPU and an error response kills the process.
module shell_axil (
    input logic clk_i,
    input logic rst_ni,

    input  logic [11:0] s_axi_awaddr,
    input  logic        s_axi_awvalid,
    output logic        s_axi_awready,
    input  logic [31:0] s_axi_wdata,
    input  logic [ 3:0] s_axi_wstrb,
    input  logic        s_axi_wvalid,
    output logic        s_axi_wready,
    output logic [ 1:0] s_axi_bresp,
    output logic        s_axi_bvalid,
    input  logic        s_axi_bready,
    input  logic [11:0] s_axi_araddr,
    input  logic        s_axi_arvalid,
    output logic        s_axi_arready,
    output logic [31:0] s_axi_rdata,
    output logic [ 1:0] s_axi_rresp,
    output logic        s_axi_rvalid,
    input  logic        s_axi_rready,

    output logic        write_o,        // never in two cycles running
    output logic        write_whole_o,  // all four bytes
    output logic [11:0] write_addr_o,
    output logic [31:0] write_data_o,
    output logic [11:0] read_addr_o,
    input  logic [31:0] read_data_i
);

  assign s_axi_awready = write_o;
  assign s_axi_wready = write_o;
  assign s_axi_bresp = 2'b00;
  assign s_axi_rresp = 2'b00;

  assign write_whole_o = &s_axi_wstrb;
  assign write_addr_o = s_axi_awaddr & ~12'd3;
  assign write_data_o = s_axi_wdata;
  assign read_addr_o = s_axi_araddr & ~12'd3;

  // Ready rises only after valid, which the master must then hold, so ready marks the transfer.
  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      write_o <= 1'b0;
      s_axi_bvalid <= 1'b0;
      s_axi_arready <= 1'b0;
      s_axi_rvalid <= 1'b0;
    end else begin
      write_o <= s_axi_awvalid && s_axi_wvalid && !write_o && !s_axi_bvalid;
      s_axi_bvalid <= write_o || (s_axi_bvalid && !s_axi_bready);
      s_axi_arready <= s_axi_arvalid && !s_axi_arready && !s_axi_rvalid;
      s_axi_rvalid <= s_axi_arready || (s_axi_rvalid && !s_axi_rready);
    end
    if (s_axi_arready) s_axi_rdata <= read_data_i;
  end

endmodule
