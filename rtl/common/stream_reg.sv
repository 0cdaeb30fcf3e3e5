// SPDX-License-Identifier: Apache-2.0
// A valid/ready stage whose outputs all come from registers, at full throughput. It cuts the
// timing path in both directions. Reset also zeroes the data, so that reset wipes it.
module stream_reg #(
    parameter int unsigned Width = 64
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic             in_valid_i,
    output logic             in_ready_o,
    input  logic [Width-1:0] in_data_i,

    output logic             out_valid_o,
    input  logic             out_ready_i,
    output logic [Width-1:0] out_data_o
);

  logic [Width-1:0] spare_q;  // catches the word that arrives as the output stalls
  logic advance;

  assign advance = !out_valid_o || out_ready_i;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      in_ready_o <= 1'b1;
      out_valid_o <= 1'b0;
      spare_q <= '0;
      out_data_o <= '0;
    end else begin
      if (in_ready_o) spare_q <= in_data_i;
      if (advance) begin
        out_valid_o <= in_valid_i || !in_ready_o;
        out_data_o  <= in_ready_o ? in_data_i : spare_q;
      end
      in_ready_o <= advance || (in_ready_o && !in_valid_i);
    end
  end

endmodule
