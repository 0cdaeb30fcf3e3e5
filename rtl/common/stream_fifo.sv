// SPDX-License-Identifier: Apache-2.0
// First-word-fall-through FIFO on inferred RAM. It holds Depth words and one more at its output.
// A word appears two cycles after it is written. in_ready_o and out_valid_o come from registers.
//
// While wipe_i is high the FIFO is empty, drops what it is given and zeroes a word a cycle; after
// Depth cycles nothing of its contents is left, in the RAM or at the output.
module stream_fifo #(
    parameter int unsigned Width = 64,
    parameter int unsigned Depth = 256  // a power of two, at least 4
) (
    input logic clk_i,
    input logic rst_ni,
    input logic wipe_i,

    input  logic             in_valid_i,
    output logic             in_ready_o,
    input  logic [Width-1:0] in_data_i,

    output logic             out_valid_o,
    input  logic             out_ready_i,
    output logic [Width-1:0] out_data_o
);

  localparam int unsigned AddrBits = $clog2(Depth);

  logic [AddrBits-1:0] write_addr_q, read_addr_q;
  logic [AddrBits:0] stored_q;  // words in the RAM
  logic push, fetch;

  assign in_ready_o = !stored_q[AddrBits];
  assign push = in_valid_i && in_ready_o;
  assign fetch = stored_q != '0 && (!out_valid_o || out_ready_i);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      write_addr_q <= '0;
      read_addr_q <= '0;
      stored_q <= '0;
      out_valid_o <= 1'b0;
    end else if (wipe_i) begin
      write_addr_q <= write_addr_q + 1'b1;
      read_addr_q <= write_addr_q + 1'b1;
      stored_q <= '0;
      out_valid_o <= 1'b0;
    end else begin
      if (push) write_addr_q <= write_addr_q + 1'b1;
      if (fetch) read_addr_q <= read_addr_q + 1'b1;
      if (push != fetch) stored_q <= stored_q + (push ? (AddrBits + 1)'(1) : '1);
      out_valid_o <= fetch || (out_valid_o && !out_ready_i);
    end
  end

  // A wipe reads one address behind its writes, which clears the output register.
  sdp_ram #(
      .Width(Width),
      .Depth(Depth)
  ) u_ram (
      .clk_i,
      .write_i     (push || wipe_i),
      .write_addr_i(write_addr_q),
      .write_data_i(wipe_i ? '0 : in_data_i),
      .read_i      (fetch || wipe_i),
      .read_addr_i (wipe_i ? write_addr_q - 1'b1 : read_addr_q),
      .read_data_o (out_data_o)
  );

endmodule
