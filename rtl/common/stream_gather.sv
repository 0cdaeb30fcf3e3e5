// SPDX-License-Identifier: Apache-2.0
// Joins every Parts words of a stream into one, the first lowest. It takes a word a cycle and
// can't be stalled: its output lasts one cycle. Reset wipes it.
module stream_gather #(
    parameter int unsigned Width = 8,
    parameter int unsigned Parts = 8   // a power of two, at least 2
) (
    input logic clk_i,
    input logic rst_ni,

    input logic             in_valid_i,
    input logic [Width-1:0] in_data_i,

    output logic                   out_valid_o,
    output logic [Parts*Width-1:0] out_data_o
);

  logic [$clog2(Parts)-1:0] count_q;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      count_q <= '0;
      out_valid_o <= 1'b0;
      out_data_o <= '0;
    end else begin
      out_valid_o <= in_valid_i && count_q == '1;
      if (in_valid_i) begin
        count_q <= count_q + 1'b1;
        out_data_o <= {in_data_i, out_data_o[Parts*Width-1:Width]};
      end
    end
  end

endmodule
