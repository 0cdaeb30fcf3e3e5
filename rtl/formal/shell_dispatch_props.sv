// SPDX-License-Identifier: Apache-2.0
// Whatever memory holds, only the table is read, and a job is passed as good only if its segments
// are the descriptor's and lie in the batch's buffers.
module shell_dispatch_props
  import abi_pkg::*;
  import shell_pkg::*;
  import formal_pkg::*;
(
    input logic              clk_i,
    input logic              rst_ni,
    input logic              run_i,
    input offset_t           jobs_i,
    input offset_t           input_words_i,
    input offset_t           output_words_i,
    input offset_t           key_words_i,
    input logic              done_o,
    input logic              request_o,
    input burst_t            burst_o,
    input logic              grant_i,
    input logic              open_i,
    input logic              beat_i,
    input logic              job_valid_o,
    input job_t              job_o,
    input dispatch_state_e state_q,
    input offset_t           index_q,
    input descriptor_t       descriptor_q
);

  function automatic logic describes(segment_t segment, logic [31:0] offset, logic [31:0] words);
    return segment.used == (words != '0) && (segment.used ->
        32'(segment.first) == offset && 33'(segment.last) + 1'b1 == 33'(offset) + 33'(words));
  endfunction

  offset_t jobs_q, input_words_q, output_words_q, key_words_q;
  logic between, receiving, checking, begun;
  assign between = state_q == DispatchNext;
  assign receiving = state_q == DispatchReceive;
  assign checking = state_q == DispatchCheck;
  assign begun = !between || index_q != '0;

  always_ff @(posedge clk_i) begin
    {jobs_q, input_words_q, output_words_q} <= {jobs_i, input_words_i, output_words_i};
    key_words_q <= key_words_i;
  end

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      given_tables_fit :
      assert (run_i || begun -> tables_fit(jobs_i, input_words_i, output_words_i));
      given_batch_holds :
      assert (begun -> {jobs_i, input_words_i, output_words_i, key_words_i} ==
          {jobs_q, input_words_q, output_words_q, key_words_q});
      given_grant_on_request : assert (grant_i -> request_o);
      given_beats_while_open : assert (beat_i -> open_i);

      reads_the_table :
      assert (request_o -> !burst_o.in_key && ends_before(burst_o, 32'(jobs_q) * DescriptorWords));
      job_is_in_the_batch :
      assert (job_valid_o -> is_well_formed(job_o) &&
          in_batch(job_o, jobs_q, input_words_q, output_words_q, key_words_q));
      job_is_the_descriptor :
      assert (job_valid_o && job_o.status == StatusOk ->
          describes(job_o.in0, descriptor_q.in0_offset, descriptor_q.in0_words) &&
          describes(job_o.in1, descriptor_q.in1_offset, descriptor_q.in1_words) &&
          8'(job_o.in1.in_key) == descriptor_q.in1_from_key &&
          8'(job_o.sum_input) == descriptor_q.sum_input &&
          describes(job_o.out, descriptor_q.out_offset, descriptor_q.out_words) &&
          33'(job_o.in_words) == 33'(descriptor_q.in0_words) + 33'(descriptor_q.in1_words) &&
          32'(job_o.out_words) == descriptor_q.out_words);

      lemma_index_is_in_the_table :
      assert (begun -> tables_fit(jobs_q, input_words_q, output_words_q) &&
          (between ? index_q <= jobs_q : index_q < jobs_q));
      lemma_state_is_known : assert (between || request_o || receiving || checking || job_valid_o);
      lemma_check_follows_receive : assert (checking -> $past(receiving && !beat_i));

      passes_a_good_job :
      cover (job_valid_o && job_o.status == StatusOk && job_o.in0.used && job_o.in1.used &&
          job_o.out.used);
      passes_a_key_past_the_input :
      cover (job_valid_o && job_o.status == StatusOk && job_o.in1.used &&
          job_o.in1.last > input_words_i);
      refuses_a_bad_job : cover (job_valid_o && job_o.status == StatusBadDescriptor);
      finishes : cover (done_o && begun);
    end

endmodule

bind shell_dispatch shell_dispatch_props u_props (.*);
