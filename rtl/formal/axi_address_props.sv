// SPDX-License-Identifier: Apache-2.0
// The rules for a master's address channel on a Zynq-7000 HP port, judged from its pins alone. It
// also lists the bursts that memory has accepted and not ended, oldest first.
module axi_address_props
  import shell_pkg::*;
(
    input logic        clk_i,
    input logic        rst_ni,
    input logic        valid,
    input logic        ready,
    input logic [63:0] addr,
    input logic [ 7:0] len,
    input logic        ended,

    output logic [3:0]           count_q,
    output len_t [MaxBursts-1:0] len_q
);

  always_ff @(posedge clk_i) begin
    count_q <= rst_ni ? count_q + 4'(valid && ready) - 4'(ended) : '0;
    if (ended) len_q <= len_q >> LenBits;
    if (valid && ready) len_q[3'(count_q-4'(ended))] <= len_t'(len);
  end

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      quiet_after_reset : assert (!$past(rst_ni) -> !valid);
      address_holds :
      assert ($past(rst_ni && valid && !ready) -> valid && {addr, len} == $past({addr, len}));
      at_most_16_beats : assert (valid -> len < 8'd16);
      whole_words : assert (valid -> addr[2:0] == '0);
      within_4kb : assert (valid -> 13'(addr[11:0]) + 13'({len, 3'b111}) < 13'd4096);
      at_most_8_open : assert (5'(count_q) + 5'(valid) <= 5'd8);
    end

endmodule
