// SPDX-License-Identifier: Apache-2.0
// Reads a batch's descriptors and checks each against the batch's buffers. It holds the next job
// ready while the lanes work.
module shell_dispatch
  import abi_pkg::*;
  import shell_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,  // also between batches

    input  logic    run_i,
    input  offset_t jobs_i,          // these four are stable from run_i until reset
    input  offset_t input_words_i,
    input  offset_t output_words_i,
    input  offset_t key_words_i,
    output logic    done_o,          // every job has been handed on

    output logic   request_o,
    output burst_t burst_o,
    input  logic   grant_i,
    input  logic   open_i,
    input  logic   beat_i,
    input  word_t  beat_data_i,
    input  logic   beat_error_i,

    output logic job_valid_o,
    input  logic job_ready_i,
    output job_t job_o
);

  // A segment, with a bit to spare so that its end can't wrap.
  typedef struct packed {
    logic     too_far;
    segment_t segment;
  } extent_t;

  function automatic extent_t measure(logic in_key, logic [31:0] offset, logic [31:0] words);
    logic [OffsetBits:0] last = {1'b0, offset_t'(offset)} + {1'b0, offset_t'(words)} - 1'b1;
    return '{
            too_far: !is_size(offset) || !is_size(words) || last[OffsetBits],
            segment: '{
                in_key: in_key,
                used: words != '0,
                first: offset_t'(offset),
                last: offset_t'(last)
            }
        };
  endfunction

  function automatic logic lies_within(extent_t extent, offset_t from, offset_t size);
    return !extent.segment.used ||
        (!extent.too_far && extent.segment.first >= from && extent.segment.last < size);
  endfunction

  dispatch_state_e state_q;
  offset_t index_q;
  descriptor_t descriptor_q;
  extent_t in0_q, in1_q, out_q;
  logic [OffsetBits:0] in_words_q;
  logic unreadable_q, valid_q;

  assign done_o = state_q == DispatchNext && index_q == jobs_i;
  assign request_o = state_q == DispatchRequest;
  assign burst_o.offset = index_q * offset_t'(DescriptorWords);
  assign burst_o.len = len_t'(DescriptorWords - 1);
  assign burst_o.in_key = 1'b0;

  assign job_valid_o = state_q == DispatchOffer;
  assign job_o = '{
          status: unreadable_q ? StatusBusError : valid_q ? StatusOk : StatusBadDescriptor,
          slot: index_q * offset_t'(CompletionWords),
          tag: descriptor_q.tag,
          op: descriptor_q.op,
          variant: descriptor_q.variant,
          sum_input: descriptor_q.sum_input[0],
          in_words: offset_t'(in_words_q),
          out_words: offset_t'(descriptor_q.out_words),
          in0: in0_q.segment,
          in1: in1_q.segment,
          out: out_q.segment
      };

  always_ff @(posedge clk_i) begin
    if (grant_i) unreadable_q <= 1'b0;
    if (state_q == DispatchReceive) begin
      if (beat_i) descriptor_q <= {beat_data_i, descriptor_q[$bits(descriptor_t)-1:64]};
      if (beat_i && beat_error_i) unreadable_q <= 1'b1;
      in0_q <= measure(1'b0, descriptor_q.in0_offset, descriptor_q.in0_words);
      in1_q <= measure(
          descriptor_q.in1_from_key[0], descriptor_q.in1_offset, descriptor_q.in1_words
      );
      out_q <= measure(1'b0, descriptor_q.out_offset, descriptor_q.out_words);
      in_words_q <= {1'b0, offset_t'(descriptor_q.in0_words)} +
          {1'b0, offset_t'(descriptor_q.in1_words)};
    end
    if (state_q == DispatchCheck) begin
      valid_q <= descriptor_q.sum_input <= 8'd1 && descriptor_q.in1_from_key <= 8'd1 &&
          !in_words_q[OffsetBits] && lies_within(in0_q, '0, input_words_i) &&
          lies_within(in1_q, '0, in1_q.segment.in_key ? key_words_i : input_words_i) &&
          lies_within(out_q, jobs_i * offset_t'(CompletionWords), output_words_i);
    end

    if (!rst_ni) begin
      state_q <= DispatchNext;
      index_q <= '0;
    end else begin
      unique case (state_q)
        DispatchNext: if (run_i && !done_o) state_q <= DispatchRequest;
        DispatchRequest: if (grant_i) state_q <= DispatchReceive;
        DispatchReceive: if (!open_i) state_q <= DispatchCheck;
        DispatchCheck: state_q <= DispatchOffer;
        default: if (job_ready_i) state_q <= DispatchNext;
      endcase
      if (job_valid_o && job_ready_i) index_q <= index_q + 1'b1;
    end
  end

endmodule
