// SPDX-License-Identifier: Apache-2.0
// AXI4-Lite's rules, and an OKAY for every access, whatever its address, within three cycles.
module shell_axil_props (
    input logic        clk_i,
    input logic        rst_ni,
    input logic        s_axi_awvalid,
    input logic        s_axi_awready,
    input logic        s_axi_wvalid,
    input logic        s_axi_wready,
    input logic [ 1:0] s_axi_bresp,
    input logic        s_axi_bvalid,
    input logic        s_axi_bready,
    input logic        s_axi_arvalid,
    input logic        s_axi_arready,
    input logic [31:0] s_axi_rdata,
    input logic [ 1:0] s_axi_rresp,
    input logic        s_axi_rvalid,
    input logic        s_axi_rready,
    input logic        write_o
);

  logic aw, w, b, ar, r;
  logic [1:0] addresses_q, data_q, reads_q;  // accepted and not answered
  logic [1:0] write_wait_q, read_wait_q;  // cycles in which only the slave could move

  assign aw = s_axi_awvalid && s_axi_awready;
  assign w  = s_axi_wvalid && s_axi_wready;
  assign b  = s_axi_bvalid && s_axi_bready;
  assign ar = s_axi_arvalid && s_axi_arready;
  assign r  = s_axi_rvalid && s_axi_rready;

  always_ff @(posedge clk_i) begin
    addresses_q <= addresses_q + 2'(aw) - 2'(b);
    data_q <= data_q + 2'(w) - 2'(b);
    reads_q <= reads_q + 2'(ar) - 2'(r);
    write_wait_q <= (s_axi_awvalid || addresses_q != '0) && (s_axi_wvalid || data_q != '0) &&
        !s_axi_bvalid ? write_wait_q + 1'b1 : '0;
    read_wait_q <= (s_axi_arvalid || reads_q != '0) && !s_axi_rvalid ? read_wait_q + 1'b1 : '0;
    if (!rst_ni) {addresses_q, data_q, reads_q, write_wait_q, read_wait_q} <= '0;
  end

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      cpu_holds_aw : assume ($past(rst_ni && s_axi_awvalid && !s_axi_awready) -> s_axi_awvalid);
      cpu_holds_w : assume ($past(rst_ni && s_axi_wvalid && !s_axi_wready) -> s_axi_wvalid);
      cpu_holds_ar : assume ($past(rst_ni && s_axi_arvalid && !s_axi_arready) -> s_axi_arvalid);

      b_holds : assert ($past(rst_ni && s_axi_bvalid && !s_axi_bready) -> s_axi_bvalid);
      r_holds :
      assert ($past(rst_ni && s_axi_rvalid && !s_axi_rready) ->
          s_axi_rvalid && s_axi_rdata == $past(s_axi_rdata));
      one_b_a_write : assert (addresses_q == 2'(s_axi_bvalid) && data_q == 2'(s_axi_bvalid));
      one_r_a_read : assert (reads_q == 2'(s_axi_rvalid));
      always_okay : assert (s_axi_bresp == '0 && s_axi_rresp == '0);
      writes_answered : assert (write_wait_q <= 2'd2);
      reads_answered : assert (read_wait_q <= 2'd2);
      one_pulse_a_write : assert (write_o == (aw && w));
      pulses_apart : assert ($past(rst_ni && write_o) -> !write_o);

      both_answered : cover (b && r && $past(rst_ni && s_axi_bvalid && s_axi_rvalid));
    end

endmodule

bind shell_axil shell_axil_props u_props (.*);
