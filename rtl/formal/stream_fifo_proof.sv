// SPDX-License-Identifier: Apache-2.0
// stream_fifo keeps order, never overflows, and holds nothing after `Depth` cycles of wipe.
module stream_fifo_proof #(
    parameter int unsigned Width = 2,
    parameter int unsigned Depth = 4
) (
    input logic             clk_i,
    input logic             rst_ni,
    input logic             wipe_i,
    input logic             watch_i,
    input logic             in_valid_i,
    input logic [Width-1:0] in_data_i,
    input logic             out_ready_i
);

  logic in_ready_o, out_valid_o;
  logic [Width-1:0] out_data_o;
  logic [Depth-1:0] wipes_q;  // wipe_i in each of the last cycles

  stream_fifo #(
      .Width(Width),
      .Depth(Depth)
  ) u_dut (
      .*
  );

  stream_order_props #(
      .Width(Width),
      .Capacity(Depth + 1)
  ) u_order (
      .rst_ni   (rst_ni && !wipe_i),
      .in_valid (in_valid_i),
      .in_ready (in_ready_o),
      .in_data  (in_data_i),
      .out_valid(out_valid_o),
      .out_ready(out_ready_i),
      .out_data (out_data_o),
      .*
  );

  always_ff @(posedge clk_i) wipes_q <= rst_ni ? {wipes_q[Depth-2:0], wipe_i} : '0;

  for (genvar i = 0; i < Depth; i++) begin : g_word
    always_ff @(posedge clk_i)
      if (rst_ni && &wipes_q) wiped : assert (out_data_o == '0 && u_dut.u_ram.mem_q[i] == '0);
  end

  always_ff @(posedge clk_i) if (rst_ni) wipes : cover (&wipes_q);

endmodule
