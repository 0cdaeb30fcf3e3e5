// SPDX-License-Identifier: Apache-2.0
// Takes batches from the ring, one at a time, and wipes the shell after each. It also runs the full
// wipe, on request and after reset: hold the cores in reset, let open bursts end, zero the buffers,
// and wait for the cores to wipe themselves.
module shell_batch
  import abi_pkg::*;
  import shell_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,

    input  logic        wipe_i,
    output logic        wiping_o,
    input  logic        pending_i,
    input  base_t       ring_base_i,
    input  offset_t     ring_entry_i,
    output logic        completed_o,
    output logic        bad_batch_o,
    output logic [31:0] batch_cycles_o,

    output logic   request_o,
    output burst_t burst_o,
    input  logic   grant_i,
    input  logic   open_i,
    input  logic   beat_i,
    input  word_t  beat_data_i,
    input  logic   beat_error_i,

    output logic    run_o,
    output base_t   read_base_o,     // the ring, then the input buffer
    output base_t   write_base_o,
    output base_t   key_base_o,
    output offset_t jobs_o,
    output offset_t input_words_o,
    output offset_t output_words_o,
    output offset_t key_words_o,
    input  logic    finished_i,      // every completion is in memory

    output logic halt_o,         // start no burst, and reset the cores
    input  logic bus_idle_i,
    output logic scrub_o,        // high for FifoDepth cycles, unless a wipe restarts it
    input  logic cores_ready_i
);

  batch_state_e state_q, state_d;
  ring_entry_t entry_q;
  logic [31:0] elapsed_q;
  logic [$clog2(FifoDepth)-1:0] scrubbed_q;
  logic [$clog2(RingEntryWords)-1:0] beats_q;
  logic unreadable_q, valid_q;

  assign request_o = state_q == BatchRequest;
  assign burst_o = '{in_key: 1'b0, offset: ring_entry_i, len: len_t'(RingEntryWords - 1)};

  assign run_o = state_q == BatchRun;
  assign write_base_o = entry_q.output_address[AddressBits-1:AlignBits];
  assign key_base_o = entry_q.key_address[AddressBits-1:AlignBits];
  assign jobs_o = offset_t'(entry_q.jobs);
  assign input_words_o = offset_t'(entry_q.input_words);
  assign output_words_o = offset_t'(entry_q.output_words);
  assign key_words_o = offset_t'(entry_q.key_words);

  assign bad_batch_o = state_q == BatchCheck && !valid_q;
  assign completed_o = scrub_o && &scrubbed_q && !wiping_o;

  always_comb begin
    state_d = state_q;
    unique case (state_q)
      BatchIdle: if (pending_i) state_d = BatchRequest;
      BatchRequest: if (grant_i) state_d = BatchReceive;
      BatchReceive: if (!open_i) state_d = BatchCheck;
      BatchCheck: state_d = valid_q ? BatchRun : BatchScrub;
      BatchRun: if (finished_i) state_d = BatchScrub;
      BatchHalt: if (bus_idle_i) state_d = BatchScrub;
      BatchScrub: if (&scrubbed_q) state_d = wiping_o ? BatchSettle : BatchIdle;
      BatchSettle: if (cores_ready_i) state_d = BatchIdle;
    endcase
    if (!rst_ni || wipe_i) state_d = BatchHalt;
  end

  always_ff @(posedge clk_i) begin
    state_q <= state_d;
    // These two fan out widely, so they have registers of their own.
    halt_o <= state_d == BatchHalt;
    scrub_o <= state_d == BatchScrub;
    wiping_o <= state_d == BatchHalt || (wiping_o && state_d != BatchIdle);
    scrubbed_q <= scrub_o ? scrubbed_q + 1'b1 : '0;

    if (state_q == BatchIdle) begin
      read_base_o  <= ring_base_i;
      unreadable_q <= 1'b0;
      beats_q <= '0;
    end
    if (state_q == BatchReceive) begin
      // Shifting the words in would put the whole entry on one enable.
      if (beat_i) beats_q <= beats_q + 1'b1;
      for (int i = 0; i < RingEntryWords; i++) begin
        if (beat_i && 32'(beats_q) == i) entry_q[64*i+:64] <= beat_data_i;
      end
      if (beat_i && beat_error_i) unreadable_q <= 1'b1;
      valid_q <= !unreadable_q && entry_q.reserved == '0 &&
          is_base(entry_q.input_address) && is_base(entry_q.output_address) &&
          is_size(entry_q.input_words) && is_size(entry_q.output_words) && is_size(entry_q.jobs) &&
          is_base(entry_q.key_address) && is_size(entry_q.key_words) &&
          jobs_o <= input_words_o / offset_t'(DescriptorWords) &&
          jobs_o <= output_words_o / offset_t'(CompletionWords);
    end
    if (state_q == BatchCheck) read_base_o <= entry_q.input_address[AddressBits-1:AlignBits];

    if (state_q == BatchIdle) elapsed_q <= '0;
    else if (!scrub_o) elapsed_q <= elapsed_q + 1'b1;
    if (!rst_ni) batch_cycles_o <= '0;
    else if (completed_o) batch_cycles_o <= elapsed_q;
  end

endmodule
