// SPDX-License-Identifier: Apache-2.0
// Whatever the CPU writes, a batch is pending only while the ring is valid and cannot be changed.
module shell_regs_props
  import abi_pkg::*;
  import shell_pkg::*;
(
    input logic           clk_i,
    input logic           rst_ni,
    input logic           write_i,
    input logic           pending_o,
    input base_t          ring_base_o,
    input offset_t        ring_entry_o,
    input logic           completed_i,
    input logic    [63:0] ring_address_q,
    input logic    [31:0] ring_size_q,
    input logic    [ 8:0] backlog,
    input logic           room_q
);

  logic ring_is_valid;

  assign ring_is_valid = ring_address_q == 64'({ring_base_o, AlignBits'(0)}) &&
      ring_size_q inside {1, 2, 4, 8, 16, 32, 64, 128, 256};

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      // shell_axil's `pulses_apart`.
      writes_are_apart : assume ($past(rst_ni && write_i) -> !write_i);
      given_completed_when_pending : assert (completed_i -> pending_o);

      entry_is_in_the_ring :
      assert (pending_o -> ring_is_valid && 32'(ring_entry_o) < ring_size_q * RingEntryWords);
      ring_is_locked :
      assert ($past(rst_ni && pending_o) ->
          {ring_address_q, ring_size_q} == $past({ring_address_q, ring_size_q}));
      never_overruns : assert (pending_o -> 32'(backlog) <= ring_size_q);

      lemma_room_is_real :
      assert (room_q && !$past(write_i) -> ring_is_valid && 32'(backlog) < ring_size_q);

      fills_the_ring : cover (ring_size_q == 32'd2 && backlog == 9'd2 && ring_entry_o != '0);
    end

endmodule

bind shell_regs shell_regs_props u_props (.*);
