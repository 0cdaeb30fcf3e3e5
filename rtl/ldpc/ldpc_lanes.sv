// SPDX-License-Identifier: Apache-2.0
// The lanes, and a shift register beside them that collects the next round's starting points.
// Every lane gets every write, so all hold the same vectors.
module ldpc_lanes
  import ldpc_pkg::*;
#(
    parameter  int unsigned Width      = 128,
    parameter  int unsigned Lanes      = 6,
    parameter  int unsigned DspLanes   = 3,
    parameter  int unsigned UltraLanes = 0,
    localparam int unsigned Depth      = LaneBits / Width,
    localparam int unsigned AddrBits   = $clog2(Depth)
) (
    input logic      clk_i,
    input logic      run_i,
    input logic      wipe_i,
    input exponent_t p_i,

    input logic                write_i,
    input logic [AddrBits-1:0] write_addr_i,
    input logic [   Width-1:0] write_data_i,

    input logic      deal_valid_i,
    input logic      deal_used_i,
    input logic      deal_flips_i,    // the source is the flips, and not the syndrome
    input slot_t     deal_slot_i,
    input exponent_t deal_position_i,

    // Starts what was dealt. The source may change only once the round before has been read.
    input  logic             start_i,
    input  logic             flips_i,
    input  slot_t            slot_i,
    output logic [Width-1:0] windows_o[Lanes]
);

  typedef logic [AddrBits-1:0] addr_t;
  typedef logic [$clog2(Width)-1:0] offset_t;

  addr_t last, base, addr, flips_addr_q, first_addr_q, last_addr_q;
  logic [$bits(offset_t):0] wrapped;  // the offset after the wrap, under a borrow

  assign last = addr_t'(32'(p_i) / Width);
  assign base = addr_t'(base_of(slot_i, 32'(last), Depth));
  assign addr = (deal_flips_i ? flips_addr_q : '0) + addr_t'(32'(deal_position_i) / Width);
  assign wrapped = {1'b0, offset_t'(deal_position_i)} - {1'b0, offset_t'(p_i)};

  always_ff @(posedge clk_i) begin
    flips_addr_q <= addr_t'(base_of(deal_slot_i, 32'(last), Depth));
    first_addr_q <= flips_i ? base : '0;
    last_addr_q  <= flips_i ? base + last : last;
  end

  for (genvar i = 0; i < Lanes; i++) begin : gen_lane
    logic [AddrBits+2*$bits(offset_t)+1:0] origin_d, origin_q;  // see ldpc_lane

    if (i == 0) begin : gen_first
      assign origin_d = {deal_used_i, addr, offset_t'(deal_position_i), wrapped};
    end else begin : gen_later
      assign origin_d = gen_lane[i-1].origin_q;
    end

    always_ff @(posedge clk_i) begin
      if (wipe_i) origin_q <= '0;
      else if (deal_valid_i) origin_q <= origin_d;
    end

    ldpc_lane #(
        .Width(Width),
        .Dsp  (i + 1 <= DspLanes),
        .Ultra(i + 1 <= UltraLanes)
    ) u_lane (
        .clk_i,
        .run_i,
        .wipe_i,
        .write_i,
        .write_addr_i,
        .write_data_i,
        .first_addr_i(first_addr_q),
        .last_addr_i (last_addr_q),
        .start_i,
        .origin_i    (origin_q),
        .window_o    (windows_o[i])
    );
  end

endmodule
