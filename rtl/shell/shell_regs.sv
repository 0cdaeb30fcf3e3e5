// SPDX-License-Identifier: Apache-2.0
// The register file, and with it the ring's two counters.
module shell_regs
  import abi_pkg::*;
  import shell_pkg::*;
#(
    parameter int unsigned Cores     = 1,
    parameter int unsigned Family    = 0,
    parameter logic [31:0] Variants  = '0,
    parameter logic [63:0] BuildHash = '0
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic        write_i,        // never in two cycles running
    input  logic        write_whole_i,
    input  logic [11:0] write_addr_i,
    input  logic [31:0] write_data_i,
    input  logic [11:0] read_addr_i,
    output logic [31:0] read_data_o,

    output logic        wipe_o,
    output logic        pending_o,     // a batch waits, or is running
    output base_t       ring_base_o,
    output offset_t     ring_entry_o,  // that batch's
    output logic [31:0] job_limit_o,

    input logic        completed_i,
    input logic        wiping_i,
    input logic        read_error_i,
    input logic        write_error_i,
    input logic        bad_batch_i,
    input logic [31:0] batch_cycles_i,
    input logic [31:0] stage_cycles_i   // of the stage that read_addr_i names
);

  localparam int unsigned RingBits = $clog2(MaxRingSize);
  localparam logic [11:0] StageMask = 12'(4 * Stages - 1);

  logic [63:0] ring_address_q, cycles_q;
  logic [31:0] ring_size_q, doorbell_q, completed_q;
  logic [ErrorBits-1:0] errors_q, raised, cleared;
  logic [StateBits-1:0] state;
  logic [RingBits:0] size, backlog;
  logic [RingBits-1:0] index;
  logic write, writable, rung, room_q;

  assign size = ring_size_q[RingBits:0];
  assign backlog = doorbell_q[RingBits:0] - completed_q[RingBits:0];
  assign index = completed_q[RingBits-1:0] & RingBits'(size - 1'b1);

  assign pending_o = doorbell_q[RingBits:0] != completed_q[RingBits:0];
  assign ring_base_o = ring_address_q[AddressBits-1:AlignBits];
  assign ring_entry_o = offset_t'(index) * offset_t'(RingEntryWords);

  always_comb begin
    unique case (write_addr_i)
      RegErrors, RegWipe, RegDoorbell: writable = 1'b1;
      RegRingAddressLo, RegRingAddressHi, RegRingSize, RegJobLimit: writable = !pending_o;
      default: writable = 1'b0;
    endcase
  end

  assign write = write_i && write_whole_i && writable;
  assign rung = write && write_addr_i == RegDoorbell;
  assign wipe_o = write && write_addr_i == RegWipe;
  assign cleared = write && write_addr_i == RegErrors ? write_data_i[ErrorBits-1:0] : '0;

  always_comb begin
    raised[ErrorBusRead] = read_error_i;
    raised[ErrorBusWrite] = write_error_i;
    raised[ErrorBadBatch] = bad_batch_i;
    raised[ErrorBadDoorbell] = rung && !room_q;
    raised[ErrorBadWrite] = write_i && !write;
    state[StateBusy] = pending_o;
    state[StateWiping] = wiping_i;
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      ring_address_q <= '0;
      ring_size_q <= '0;
      job_limit_o <= '0;
      cycles_q <= '0;
      errors_q <= '0;
      room_q <= 1'b0;
    end else begin
      if (write) begin
        if (write_addr_i == RegRingAddressLo) ring_address_q[31:0] <= write_data_i;
        if (write_addr_i == RegRingAddressHi) ring_address_q[63:32] <= write_data_i;
        if (write_addr_i == RegRingSize) ring_size_q <= write_data_i;
        if (write_addr_i == RegJobLimit) job_limit_o <= write_data_i;
      end
      cycles_q <= cycles_q + 1'b1;
      errors_q <= (errors_q & ~cleared) | raised;
      // A cycle late, which is in time for the next write.
      room_q <= is_base(ring_address_q) && ring_size_q == 32'(size) &&
          (size & (size - 1'b1)) == '0 && backlog < size;
    end
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni || wipe_o) begin
      doorbell_q  <= '0;
      completed_q <= '0;
    end else begin
      if (rung && room_q) doorbell_q <= doorbell_q + 1'b1;
      if (completed_i) completed_q <= completed_q + 1'b1;
    end
  end

  always_comb begin
    unique case (read_addr_i)
      RegMagic: read_data_o = Magic;
      RegAbiVersion: read_data_o = AbiVersion;
      RegFamily: read_data_o = Family;
      RegCores: read_data_o = Cores;
      RegVariants: read_data_o = Variants;
      RegBuildHashLo: read_data_o = BuildHash[31:0];
      RegBuildHashHi: read_data_o = BuildHash[63:32];
      RegStatus: read_data_o = 32'(state);
      RegErrors: read_data_o = 32'(errors_q);
      RegRingAddressLo: read_data_o = ring_address_q[31:0];
      RegRingAddressHi: read_data_o = ring_address_q[63:32];
      RegRingSize: read_data_o = ring_size_q;
      RegDoorbell: read_data_o = doorbell_q;
      RegCompleted: read_data_o = completed_q;
      RegBatchCycles: read_data_o = batch_cycles_i;
      RegCyclesLo: read_data_o = cycles_q[31:0];
      RegCyclesHi: read_data_o = cycles_q[63:32];
      RegJobLimit: read_data_o = job_limit_o;
      RegFeatures: read_data_o = 32'd1 << FeatureInputChecksum;
      default: read_data_o = (read_addr_i & ~StageMask) == RegStageCycles ? stage_cycles_i : '0;
    endcase
  end

endmodule
