// SPDX-License-Identifier: Apache-2.0
// Predicates for the shell's properties. Their arithmetic is wide, so that nothing in it wraps.
package formal_pkg;
  import abi_pkg::*;
  import shell_pkg::*;

  function automatic logic in_one_block(burst_t burst);
    return 32'(burst.offset[LenBits-1:0]) + 32'(burst.len) < BlockWords;
  endfunction

  // The last word of a burst that is in one block.
  function automatic offset_t last_of(burst_t burst);
    return {burst.offset[OffsetBits-1:LenBits], len_t'(burst.offset[LenBits-1:0] + burst.len)};
  endfunction

  function automatic logic ends_before(burst_t burst, logic [31:0] words);
    return in_one_block(burst) && 32'(last_of(burst)) < words;
  endfunction

  function automatic logic in_segment(burst_t burst, segment_t segment);
    return segment.used && burst.in_key == segment.in_key && in_one_block(burst) &&
        burst.offset >= segment.first && last_of(burst) <= segment.last;
  endfunction

  function automatic logic may_read(burst_t burst, job_t job);
    return job.status == StatusOk && (in_segment(burst, job.in0) || in_segment(burst, job.in1));
  endfunction

  function automatic logic is_completion(burst_t burst, job_t job);
    return burst.offset == job.slot && !job.slot[0] && burst.len == len_t'(CompletionWords - 1);
  endfunction

  function automatic logic may_write(burst_t burst, job_t job);
    return is_completion(burst, job) || (job.status == StatusOk && in_segment(burst, job.out));
  endfunction

  function automatic logic is_ordered(segment_t segment);
    return segment.used -> segment.first <= segment.last;
  endfunction

  function automatic logic is_well_formed(job_t job);
    return !job.slot[0] && (job.status == StatusOk ->
        is_ordered(job.in0) && is_ordered(job.in1) && is_ordered(job.out));
  endfunction

  // The job lies in the batch's buffers, with its completion in the table and its output past it.
  // Only its second input may lie in the key buffer.
  function automatic logic in_batch(job_t job, offset_t jobs, offset_t in_words,
                                    offset_t out_words, offset_t key_words);
    return job.slot >> 1 < jobs && (job.status == StatusOk ->
        !job.in0.in_key && !job.out.in_key && (job.in0.used -> job.in0.last < in_words) &&
        (job.in1.used -> job.in1.last < (job.in1.in_key ? key_words : in_words)) &&
        (job.out.used -> job.out.last < out_words && job.out.first >> 1 >= jobs));
  endfunction

  function automatic logic tables_fit(offset_t jobs, offset_t in_words, offset_t out_words);
    return 32'(jobs) * DescriptorWords <= 32'(in_words) &&
        32'(jobs) * CompletionWords <= 32'(out_words);
  endfunction

  function automatic level_t words_of(logic present, len_t len);
    return present ? level_t'(len) + 1'b1 : '0;
  endfunction

endpackage
