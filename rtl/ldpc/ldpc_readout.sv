// SPDX-License-Identifier: Apache-2.0
// Streams the error from its home in 64-bit words: block after block, each from its highest word.
module ldpc_readout
  import ldpc_pkg::*;
#(
    parameter  int unsigned Width    = 128,
    localparam int unsigned AddrBits = $clog2(HomeBits / Width)
) (
    input logic clk_i,
    input logic wipe_i,

    input logic [2:0] n0_i,
    input exponent_t  p_i,
    input logic       start_i,

    output logic                read_o,
    output logic [AddrBits-1:0] read_addr_o,
    input  logic [   Width-1:0] read_data_i,

    output logic        error_valid_o,
    input  logic        error_ready_i,
    output logic [63:0] error_data_o
);

  localparam int unsigned Parts = Width / 64;

  logic [AddrBits-1:0] words, base_q;
  logic [2:0] blocks_left_q;
  text_index_t top, index_q;
  logic [$clog2(Width)-1:0] offset_q;
  logic advance, fetched_q;

  assign top = text_index_t'(p_i >> 6);
  assign words = AddrBits'(32'(p_i) / Width + 1);
  assign advance = !error_valid_o || error_ready_i;
  assign read_o = advance && blocks_left_q != '0;
  assign read_addr_o = base_q + AddrBits'(32'(index_q) / Parts);

  always_ff @(posedge clk_i) begin
    if (wipe_i) begin
      {blocks_left_q, base_q, index_q, fetched_q, offset_q} <= '0;
      {error_valid_o, error_data_o} <= '0;
    end else begin
      if (start_i) begin
        blocks_left_q <= n0_i;
        base_q <= words;
        index_q <= top;
      end else if (read_o && index_q == '0) begin
        blocks_left_q <= blocks_left_q - 1'b1;
        base_q <= base_q + words;
        index_q <= top;
      end else if (read_o) begin
        index_q <= index_q - 1'b1;
      end

      if (advance) begin
        fetched_q <= read_o;
        offset_q <= $clog2(Width)'({index_q, 6'b0});
        error_valid_o <= fetched_q;
        error_data_o <= read_data_i[offset_q+:64];
      end
    end
  end

endmodule
