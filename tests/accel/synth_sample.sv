// SPDX-License-Identifier: Apache-2.0
// One of each kind of resource, with a path from a block RAM through a DSP that is too long.
// Its addresses have the most loads.
module synth_sample #(
    parameter int Taps = 21
) (
    input  logic        clk_i,
    input  logic        write_i,
    input  logic [ 9:0] address_i,
    input  logic [15:0] data_i,
    output logic [31:0] product_o,
    output logic        delayed_o
);
  logic [15:0] block_q[1024], small_q[32], read_q, factor_q;
  logic [Taps-1:0] shift_q;

  always_ff @(posedge clk_i) begin
    if (write_i) block_q[address_i] <= data_i;
    if (write_i) small_q[address_i[4:0]] <= data_i;
    read_q <= block_q[address_i];
    factor_q <= small_q[address_i[9:5]];
    product_o <= product_o ^ (32'(read_q) * 32'(factor_q));
    shift_q <= {shift_q[Taps-2:0], write_i};
  end

  assign delayed_o = ~shift_q[Taps-1];
endmodule
