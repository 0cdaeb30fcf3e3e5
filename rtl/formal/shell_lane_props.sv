// SPDX-License-Identifier: Apache-2.0
// Whatever its core does, a lane reads and writes only its job's segments, never overfills a FIFO,
// holds the data of each burst that it asks to write, and writes the completion last.
module shell_lane_props
  import abi_pkg::*;
  import shell_pkg::*;
  import formal_pkg::*;
(
    input logic          clk_i,
    input logic          rst_ni,
    input logic          wipe_i,
    input logic          idle_o,
    input logic          start_i,
    input job_t          job_i,
    input logic          read_request_o,
    input burst_t        read_burst_o,
    input logic          read_grant_i,
    input logic          read_open_i,
    input logic          beat_i,
    input logic          write_request_o,
    input burst_t        write_burst_o,
    input logic          write_grant_i,
    input logic          write_open_i,
    input logic          write_pop_i,
    input logic    [7:0] status_q,
    input logic          ok_q,
    input lane_state_e state_q,
    input offset_t       slot_q,
    input logic          store_ready,
    input logic          store_busy
);

  job_t job_q;
  segment_t fetching, storing;
  level_t allowed_q;  // MaxInFlight, less the words that have come since the last grant
  level_t claimed_q;  // words of granted writes that are still to be popped
  logic reads_q, writes_q;  // a burst may be open
  logic working, reporting, flush, header, trailer, report;
  logic [9:0] in_fifo, out_fifo, spare;

  always_ff @(posedge clk_i) begin
    if (start_i) job_q <= job_i;
    allowed_q <= read_grant_i ? level_t'(MaxInFlight) : allowed_q - level_t'(beat_i);
    claimed_q <= claimed_q + words_of(write_grant_i, write_burst_o.len) - level_t'(write_pop_i);
    reads_q <= read_open_i || read_grant_i;
    writes_q <= write_open_i || write_grant_i;
    if (!rst_ni) {allowed_q, claimed_q, reads_q, writes_q} <= '0;
  end

  assign flush = state_q == LaneFlush;
  assign header = state_q == LaneHeader;
  assign trailer = state_q == LaneTrailer;
  assign report = state_q == LaneReport;
  assign reporting = header || trailer || report;
  assign working = !idle_o && !reporting;
  assign fetching = u_fetch.u_splitter.u_props.segment_q;
  assign storing = u_store.u_splitter.u_props.segment_q;
  assign in_fifo = 10'(u_fetch.u_fifo.stored_q) + 10'(u_fetch.u_fifo.out_valid_o);
  assign out_fifo = 10'(u_store.u_fifo.stored_q) + 10'(u_store.u_fifo.out_valid_o);
  assign spare = 10'(u_store.spare_q) - 10'(words_of(u_store.granted_q, write_burst_o.len));

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      given_start_when_idle : assert (start_i -> idle_o && (wipe_i || is_well_formed(job_i)));
      given_grant_on_request :
      assert ((read_grant_i -> read_request_o) && (write_grant_i -> write_request_o));
      given_beats_are_bounded : assert (beat_i -> read_open_i && allowed_q != '0);
      given_pops_are_claimed :
      assert ((write_pop_i -> claimed_q != '0) && (claimed_q != '0 -> write_open_i));
      given_open_after_grant : assert ((read_open_i -> reads_q) && (write_open_i -> writes_q));
      given_wipe_when_closed :
      assert (wipe_i -> !read_open_i && !write_open_i && !read_grant_i && !write_grant_i);

      reads_its_segments :
      assert (read_request_o -> may_read(read_burst_o, job_q) && in_one_block(read_burst_o));
      writes_its_segments :
      assert (write_request_o -> may_write(write_burst_o, job_q) && in_one_block(write_burst_o));
      room_for_each_beat : assert (allowed_q != '0 -> u_fetch.u_fifo.in_ready_o);
      data_for_each_pop : assert (claimed_q != '0 -> u_store.u_fifo.out_valid_o);
      room_for_the_completion : assert (header || trailer -> store_ready);
      completion_comes_last :
      assert (flush || reporting -> !reads_q && (writes_q -> report && !store_busy));
      idle_means_closed : assert (idle_o -> !reads_q && !writes_q && !store_busy);

      lemma_job_is_kept :
      assert (!idle_o -> is_well_formed(job_q) && slot_q == job_q.slot &&
          (ok_q -> job_q.status == StatusOk));
      lemma_fetch_is_counted :
      assert (10'(u_fetch.level_q) == in_fifo && in_fifo + 10'(allowed_q) <= 10'(FifoDepth));
      lemma_store_is_counted :
      assert (!spare[9] && spare + 10'(claimed_q) == out_fifo &&
          u_store.u_fifo.stored_q <= level_t'(FifoDepth) &&
          (!u_store.u_fifo.out_valid_o -> u_store.u_fifo.stored_q <= level_t'(1)) &&
          (u_store.granted_q -> !u_store.offered && claimed_q > level_t'(write_burst_o.len)));
      lemma_fetch_has_the_job :
      assert (working ? (u_fetch.second_q.used -> u_fetch.second_q == job_q.in1) &&
          (u_fetch.busy -> fetching == job_q.in0 || fetching == job_q.in1) :
          !u_fetch.busy && !u_fetch.second_q.used && in_fifo == '0);
      lemma_store_has_the_job :
      assert (store_busy -> working ? storing == job_q.out :
          storing == {2'b01, slot_q, slot_q | offset_t'(1)} &&
          write_burst_o.offset == slot_q);
      lemma_only_the_completion_is_left :
      assert (!working -> spare == (trailer ? 10'd1 : store_busy ? 10'd2 : '0) &&
          (header || trailer -> store_busy == trailer));

      reads_both_segments :
      cover (read_grant_i && !in_segment(read_burst_o, job_q.in0) && job_q.in0.used);
      reads_a_key : cover (read_grant_i && read_burst_o.in_key && !job_q.in0.in_key);
      reports_a_good_job :
      cover (reporting && write_grant_i && ok_q && job_q.out.used && job_q.in0.used);
      reports_a_fault : cover (reporting && write_grant_i && status_q == StatusCoreFault);
      returns_to_idle : cover (idle_o && $past(rst_ni && !wipe_i && reporting));
    end

endmodule

bind shell_lane shell_lane_props u_props (.*);
