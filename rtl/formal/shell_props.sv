// SPDX-License-Identifier: Apache-2.0
// The whole shell, with any CPU, any memory contents and any cores. This proof builds on the
// modules' own, and proves all that those were `given`.
module shell_props
  import abi_pkg::*;
  import shell_pkg::*;
  import formal_pkg::*;
#(
    parameter int unsigned Cores = 1
) (
    input logic                clk_i,
    input logic                rst_ni,
    input logic    [     63:0] m_axi_araddr,
    input logic    [      7:0] m_axi_arlen,
    input logic                m_axi_arvalid,
    input logic    [     63:0] m_axi_awaddr,
    input logic    [      7:0] m_axi_awlen,
    input logic                m_axi_awvalid,
    input logic    [Cores+1:0] read_open,
    input logic    [Cores-1:0] write_open,
    input logic    [Cores-1:0] lane_idle,
    input logic                pending,
    input logic                completed,
    input logic                wiping,
    input logic                halt,
    input logic                scrub,
    input logic                run,
    input base_t               read_base,
    input offset_t             jobs,
    input offset_t             input_words,
    input offset_t             output_words,
    input offset_t             key_words
);

  localparam int unsigned Dispatch = Cores, Ring = Cores + 1;

  // A burst on the pins is this one of the buffer at `address`, which has `words` words.
  function automatic logic reaches(logic [63:0] addr, logic [7:0] len, burst_t burst,
                                   logic [63:0] address, logic [31:0] words);
    return addr == address + 64'({burst.offset, 3'b000}) && address >> AddressBits == '0 &&
        len == 8'(burst.len) && ends_before(burst, words);
  endfunction

  ring_entry_t entry;
  batch_state_e state;
  burst_t read_burst, write_burst;  // the last granted
  logic reading, writing;  // and it is still on its way to the bus
  int unsigned read_source, write_source;
  logic [63:0] ring_address_q;  // the registers as they were when the entry was asked for
  logic [31:0] ring_words_q;
  logic active_q;  // from a batch's check to its scrub
  logic entry_is_valid;

  assign entry = u_batch.entry_q;
  assign state = u_batch.state_q;
  assign read_burst = u_reader.u_issuer.u_props.burst;
  assign reading = u_reader.u_issuer.u_props.staged;
  assign read_source = 32'(u_reader.u_issuer.granted_source_o);
  assign write_burst = u_writer.u_issuer.u_props.burst;
  assign writing = u_writer.u_issuer.u_props.staged;
  assign write_source = 32'(u_writer.u_issuer.granted_source_o);

  assign entry_is_valid = is_base(entry.input_address) && is_base(entry.output_address) &&
      is_base(entry.key_address) &&
      {entry.jobs, entry.input_words, entry.output_words, entry.key_words} ==
      {32'(jobs), 32'(input_words), 32'(output_words), 32'(key_words)} &&
      tables_fit(jobs, input_words, output_words);

  always_ff @(posedge clk_i) begin
    if (state == BatchRequest) begin
      ring_address_q <= u_regs.ring_address_q;
      ring_words_q   <= u_regs.ring_size_q * RingEntryWords;
    end
    active_q <= rst_ni && !scrub && (active_q || (state == BatchCheck && u_batch.valid_q));
  end

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      address_read_is_inside :
      assert (m_axi_arvalid -> read_source == Ring ?
          reaches(m_axi_araddr, m_axi_arlen, read_burst, ring_address_q, ring_words_q) :
          read_burst.in_key ?
          reaches(m_axi_araddr, m_axi_arlen, read_burst, entry.key_address, entry.key_words) :
          reaches(m_axi_araddr, m_axi_arlen, read_burst, entry.input_address, entry.input_words));
      address_written_is_inside :
      assert (m_axi_awvalid -> reaches(m_axi_awaddr, m_axi_awlen, write_burst,
          entry.output_address, entry.output_words));
      // With `closed_means_quiet`, every response has come back by then.
      completed_means_closed : assert (completed -> read_open == '0 && write_open == '0);
      idle_means_closed : assert (!pending && !wiping -> read_open == '0 && write_open == '0);

      lemma_flags_follow_the_state :
      assert (halt == (state == BatchHalt) && scrub == (state == BatchScrub) &&
          (state != BatchScrub -> wiping == (state inside {BatchHalt, BatchSettle})) &&
          (!wiping && state != BatchIdle -> pending));
      lemma_entry_was_checked : assert (state == BatchCheck && u_batch.valid_q -> entry_is_valid);
      lemma_active_has_its_entry :
      assert (active_q ? entry_is_valid && (run || halt || scrub) &&
          read_base == entry.input_address[AddressBits-1:AlignBits] :
          !run && &lane_idle && !u_dispatch.u_props.begun);
      lemma_only_the_busy_are_open :
      assert ((read_open[Ring] -> !active_q && state inside {BatchReceive, BatchHalt}) &&
          (read_open[Dispatch] -> u_dispatch.u_props.receiving) &&
          (scrub -> read_open == '0 && write_open == '0));
      only_jobs_read_the_key : assert (reading && read_burst.in_key -> read_source < Cores);
      offset_is_in_the_ring :
      assert ((state == BatchRequest -> read_base == u_regs.ring_base_o) &&
          (reading && read_source == Ring -> ring_address_q == 64'({read_base, AlignBits'(0)}) &&
           ends_before(read_burst, ring_words_q)));
      offset_is_in_the_table :
      assert (reading && read_source == Dispatch ->
          ends_before(read_burst, 32'(jobs) * DescriptorWords));
    end

  for (genvar i = 0; i < Cores; i++) begin : g_job
    job_t job;
    level_t claimed;  // by the writer's account

    assign job = g_lane[i].u_lane.u_props.job_q;
    assign claimed = words_of(u_writer.sending_q && 32'(u_writer.source_q) == i, u_writer.left_q) +
        words_of((u_writer.granted || u_writer.waiting_q) && write_source == i, write_burst.len);

    always_ff @(posedge clk_i)
      if (rst_ni) begin
        offset_read_is_the_jobs : assert (reading && read_source == i -> may_read(read_burst, job));
        offset_written_is_the_jobs :
        assert (writing && write_source == i -> may_write(write_burst, job));
        offsets_are_in_the_batch :
        assert (!lane_idle[i] -> in_batch(job, jobs, input_words, output_words, key_words));
        lemma_accounts_agree :
        assert (u_reader.u_props.g_source[i].allowed_q == g_lane[i].u_lane.u_props.allowed_q &&
            claimed == g_lane[i].u_lane.u_props.claimed_q);
      end
  end

endmodule

bind shell shell_props #(.Cores(Cores)) u_props (.*);
