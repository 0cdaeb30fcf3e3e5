// SPDX-License-Identifier: Apache-2.0
// The CRC-32 of a stream of words. A word counts two cycles after it is given: it waits in a
// register first, so that the parity trees lengthen no path of a core.
module shell_checksum
  import shell_pkg::word_t;
(
    input logic clk_i,
    input logic wipe_i,

    input logic        start_i,  // drops a word that still waits
    input logic [31:0] seed_i,

    input logic  add_i,
    input word_t data_i,

    output logic [31:0] sum_o
);

  // Row r marks the bits of a word whose parity is bit r of its CRC.
  function automatic logic [31:0][63:0] crc_matrix();
    logic [31:0] crc = 32'd1;
    for (int column = 63; column >= 0; column--) begin
      crc = (crc >> 1) ^ (crc[0] ? abi_pkg::ChecksumPolynomial : '0);
      for (int row = 0; row < 32; row++) crc_matrix[row][column] = crc[row];
    end
  endfunction

  localparam logic [31:0][63:0] Matrix = crc_matrix();

  // zlib complements the running value before and after each step.
  function automatic logic [31:0] crc_step(logic [31:0] sum, word_t data);
    word_t mixed = data ^ {32'd0, ~sum};
    for (int row = 0; row < 32; row++) crc_step[row] = ~^(mixed & Matrix[row]);
  endfunction

  word_t word_q;
  logic  waiting_q;

  always_ff @(posedge clk_i) begin
    if (wipe_i) begin
      waiting_q <= 1'b0;
      word_q <= '0;
      sum_o <= '0;
    end else begin
      waiting_q <= add_i;
      if (add_i) word_q <= data_i;
      // Computed in here, so that a simulator does it only when there is a word.
      if (start_i) sum_o <= seed_i;
      else if (waiting_q) sum_o <= crc_step(sum_o, word_q);
    end
  end

endmodule
