// SPDX-License-Identifier: Apache-2.0
// Keeps the last eight polynomials of a stream: number n lies in slot n modulo 8.
// Its two halves are wiped side by side, in 256 cycles.
module mlkem_poly_ram
  import mlkem_pkg::*;
#(
    parameter int unsigned Width    = 48,
    parameter bit          Shuffled = 1'b0  // quads arrive as the NTT gives them
) (
    input logic       clk_i,
    input logic       wipe_i,
    input logic [7:0] wipe_addr_i,

    input  logic             write_i,
    input  logic [Width-1:0] write_data_i,
    output logic [      4:0] count_o,       // whole polynomials written

    input  logic               read_i,
    input  logic   [      2:0] read_slot_i,
    input  index_t             read_index_i,
    output logic   [Width-1:0] read_data_o
);

  index_t step_q;
  logic read_half_q;
  logic [Width-1:0] half_data[2];

  always_ff @(posedge clk_i) begin
    if (wipe_i) {count_o, step_q} <= '0;
    else if (write_i) {count_o, step_q} <= {count_o, step_q} + 1'b1;

    if (read_i) read_half_q <= read_slot_i[2];
  end

  for (genvar h = 0; h < 2; h++) begin : gen_half
    sdp_ram #(
        .Width(Width),
        .Depth(256)
    ) u_ram (
        .clk_i,
        .write_i     (wipe_i || (write_i && count_o[2] == 1'(h))),
        .write_addr_i(wipe_i ? wipe_addr_i : {count_o[1:0], Shuffled ? shuffled(step_q) : step_q}),
        .write_data_i(wipe_i ? '0 : write_data_i),
        .read_i,
        .read_addr_i ({read_slot_i[1:0], read_index_i}),
        .read_data_o (half_data[h])
    );
  end

  assign read_data_o = half_data[read_half_q];

endmodule
