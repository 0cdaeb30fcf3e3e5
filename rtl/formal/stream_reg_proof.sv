// SPDX-License-Identifier: Apache-2.0
// stream_reg keeps order, never overflows, and is wiped by reset.
module stream_reg_proof #(
    parameter int unsigned Width = 4
) (
    input logic             clk_i,
    input logic             rst_ni,
    input logic             watch_i,
    input logic             in_valid_i,
    input logic [Width-1:0] in_data_i,
    input logic             out_ready_i
);

  logic in_ready_o, out_valid_o;
  logic [Width-1:0] out_data_o;

  stream_reg #(.Width(Width)) u_dut (.*);

  stream_order_props #(
      .Width(Width),
      .Capacity(2)
  ) u_order (
      .in_valid (in_valid_i),
      .in_ready (in_ready_o),
      .in_data  (in_data_i),
      .out_valid(out_valid_o),
      .out_ready(out_ready_i),
      .out_data (out_data_o),
      .*
  );

  always_ff @(posedge clk_i)
    if (rst_ni && !$past(rst_ni)) wiped : assert (out_data_o == '0 && u_dut.spare_q == '0);

endmodule
