// SPDX-License-Identifier: Apache-2.0
// Ends a pipeline that hears of a stall a cycle late, so that its enable can come from a register.
// A word may arrive in any cycle after one in which room_o was high, and leaves two cycles later at
// the earliest. Reset wipes it.
module stream_slack #(
    parameter int unsigned Width = 64
) (
    input logic clk_i,
    input logic rst_ni,

    output logic             room_o,
    input  logic             in_valid_i,
    input  logic [Width-1:0] in_data_i,

    output logic             out_valid_o,
    input  logic             out_ready_i,
    output logic [Width-1:0] out_data_o
);

  logic ready, valid;
  logic [Width-1:0] data;

  // A stream_reg whose output could advance is ready in the next cycle.
  stream_reg #(
      .Width(Width)
  ) u_first (
      .clk_i,
      .rst_ni,
      .in_valid_i,
      .in_ready_o (ready),
      .in_data_i,
      .out_valid_o(valid),
      .out_ready_i(room_o),
      .out_data_o (data)
  );

  stream_reg #(
      .Width(Width)
  ) u_second (
      .clk_i,
      .rst_ni,
      .in_valid_i(valid),
      .in_ready_o(room_o),
      .in_data_i (data),
      .out_valid_o,
      .out_ready_i,
      .out_data_o
  );

  no_word_is_lost :
  assert property (@(posedge clk_i) disable iff (!rst_ni) in_valid_i |-> ready);

endmodule
