// SPDX-License-Identifier: Apache-2.0
// The whole of a bitstream's logic: the shell, and `Cores` copies of the module that the macro
// KEMPOOL_CORE names. The macro KEMPOOL_CORE_PARAMS, if defined, is that module's parameter list.
// The ports are flat and named as a vendor's block design expects. Both buses use clk_i.
module kempool_top #(
    parameter int unsigned Cores     = 1,
    parameter int unsigned Family    = 0,
    parameter logic [31:0] Variants  = '0,
    parameter logic [63:0] BuildHash = '0
) (
    input logic clk_i,
    input logic rst_ni,

    // Registers: AXI4-Lite.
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

    // Memory: AXI4, within the limits of AXI3.
    output logic [ 0:0] m_axi_awid,
    output logic [63:0] m_axi_awaddr,
    output logic [ 7:0] m_axi_awlen,
    output logic [ 2:0] m_axi_awsize,
    output logic [ 1:0] m_axi_awburst,
    output logic [ 3:0] m_axi_awcache,
    output logic [ 2:0] m_axi_awprot,
    output logic        m_axi_awvalid,
    input  logic        m_axi_awready,
    output logic [63:0] m_axi_wdata,
    output logic [ 7:0] m_axi_wstrb,
    output logic        m_axi_wlast,
    output logic        m_axi_wvalid,
    input  logic        m_axi_wready,
    input  logic [ 0:0] m_axi_bid,
    input  logic [ 1:0] m_axi_bresp,
    input  logic        m_axi_bvalid,
    output logic        m_axi_bready,
    output logic [ 0:0] m_axi_arid,
    output logic [63:0] m_axi_araddr,
    output logic [ 7:0] m_axi_arlen,
    output logic [ 2:0] m_axi_arsize,
    output logic [ 1:0] m_axi_arburst,
    output logic [ 3:0] m_axi_arcache,
    output logic [ 2:0] m_axi_arprot,
    output logic        m_axi_arvalid,
    input  logic        m_axi_arready,
    input  logic [ 0:0] m_axi_rid,
    input  logic [63:0] m_axi_rdata,
    input  logic [ 1:0] m_axi_rresp,
    input  logic        m_axi_rlast,
    input  logic        m_axi_rvalid,
    output logic        m_axi_rready
);

  localparam logic [2:0] EightBytes = 3'd3;
  localparam logic [1:0] Incrementing = 2'b01;
  // Normal memory, not bufferable: a write response must come from memory itself.
  localparam logic [3:0] Uncached = 4'b0010;

  assign {m_axi_awid, m_axi_arid} = '0;
  assign {m_axi_awsize, m_axi_arsize} = {2{EightBytes}};
  assign {m_axi_awburst, m_axi_arburst} = {2{Incrementing}};
  assign {m_axi_awcache, m_axi_arcache} = {2{Uncached}};
  assign {m_axi_awprot, m_axi_arprot} = '0;
  assign m_axi_wstrb = '1;

  logic unused_ids;
  assign unused_ids = ^{m_axi_bid, m_axi_rid};

  logic write, write_whole;
  logic [11:0] write_addr, read_addr;
  logic [31:0] write_data, read_data;

  logic core_rst_n[Cores], job_valid[Cores], job_ready[Cores], done[Cores];
  logic in_valid[Cores], in_ready[Cores], out_valid[Cores], out_ready[Cores];
  logic [7:0] op[Cores], variant[Cores], status[Cores];
  logic [23:0] in_words[Cores], out_words[Cores];
  logic [63:0] in_data[Cores], out_data[Cores];
  logic [2:0] stage[Cores];

  shell_axil u_axil (
      .write_o      (write),
      .write_whole_o(write_whole),
      .write_addr_o (write_addr),
      .write_data_o (write_data),
      .read_addr_o  (read_addr),
      .read_data_i  (read_data),
      .*
  );

  shell #(
      .Cores    (Cores),
      .Family   (Family),
      .Variants (Variants),
      .BuildHash(BuildHash)
  ) u_shell (
      .reg_write_i      (write),
      .reg_write_whole_i(write_whole),
      .reg_write_addr_i (write_addr),
      .reg_write_data_i (write_data),
      .reg_read_addr_i  (read_addr),
      .reg_read_data_o  (read_data),
      .core_rst_no      (core_rst_n),
      .core_job_valid_o (job_valid),
      .core_job_ready_i (job_ready),
      .core_op_o        (op),
      .core_variant_o   (variant),
      .core_in_words_o  (in_words),
      .core_out_words_o (out_words),
      .core_in_valid_o  (in_valid),
      .core_in_ready_i  (in_ready),
      .core_in_data_o   (in_data),
      .core_out_valid_i (out_valid),
      .core_out_ready_o (out_ready),
      .core_out_data_i  (out_data),
      .core_done_i      (done),
      .core_status_i    (status),
      .core0_stage_i    (stage[0]),
      .*
  );

  for (genvar i = 0; i < Cores; i++) begin : g_core
    `KEMPOOL_CORE
`ifdef KEMPOOL_CORE_PARAMS
    #(`KEMPOOL_CORE_PARAMS)
`endif
    u_core (
        .clk_i,
        .rst_ni         (core_rst_n[i]),
        .job_valid_i    (job_valid[i]),
        .job_ready_o    (job_ready[i]),
        .job_op_i       (op[i]),
        .job_variant_i  (variant[i]),
        .job_in_words_i (in_words[i]),
        .job_out_words_i(out_words[i]),
        .in_valid_i     (in_valid[i]),
        .in_ready_o     (in_ready[i]),
        .in_data_i      (in_data[i]),
        .out_valid_o    (out_valid[i]),
        .out_ready_i    (out_ready[i]),
        .out_data_o     (out_data[i]),
        .done_o         (done[i]),
        .status_o       (status[i]),
        .stage_o        (stage[i])
    );
  end

endmodule
