// SPDX-License-Identifier: Apache-2.0
// Carries out moves, one a cycle: it fetches a word, and gives it to all its users at once. It owns
// the store, which keeps the ciphertext and the 32-byte values.
//
// Whether the ciphertext differed is a secret. It only ever masks data: both candidate keys are
// read, from the same addresses, in the same cycles.
//
// No single fault may pass a ciphertext that differs. So each word is compared twice, as it is
// fetched and as it is delivered, and a count of its own says whether every word was.
//
// A step may read what the step before it stored, as every step is at least four words long.
// wipe_i must follow reset, and clears it in 256 cycles.
module mlkem_mover
  import mlkem_pkg::*;
  import mlkem_program_pkg::*;
(
    input logic       clk_i,
    input logic       wipe_i,
    input logic [7:0] wipe_addr_i,

    // A job is accepted. This rank is the job's own, not the copy that the sequencer goes by.
    input logic  job_i,
    input rank_t job_rank_i,

    input  logic  move_valid_i,
    output logic  move_ready_o,
    input  move_t move_data_i,
    output logic  idle_o,

    input  logic        in_valid_i,
    output logic        in_ready_o,
    input  logic [63:0] in_data_i,

    input  logic        digest_valid_i,
    output logic        digest_ready_o,
    input  logic [63:0] digest_data_i,

    input  logic        encoded_valid_i,
    output logic        encoded_ready_o,
    input  logic [63:0] encoded_data_i,

    // The word and its move, for the sponge and the decoder. Neither may withdraw its ready.
    output logic  [63:0] word_o,
    output move_t        move_o,
    output logic         hash_valid_o,
    input  logic         hash_ready_i,
    output logic         decode_valid_o,
    input  logic         decode_ready_i,

    output logic        out_valid_o,
    input  logic        out_ready_i,
    output logic [63:0] out_data_o,

    input  logic refuse_i,     // emit zeros
    output logic wrong_hash_o,
    output logic fault_o       // a key was to be chosen out of turn, and neither was
);

  move_t fetch_q;
  logic fetch_valid_q, word_valid_q, differs_q, unequal_q;
  logic [7:0] uncompared_q;  // words of the ciphertext
  logic inner_ready, delivered, room, source_valid;
  logic [63:0] stored;

  // Deliver

  assign inner_ready = (hash_ready_i || !move_o.hash) && (decode_ready_i || !move_o.uses.decode);
  assign delivered = word_valid_q && inner_ready && (out_ready_i || !move_o.uses.emit);
  assign hash_valid_o = delivered && move_o.hash;
  assign decode_valid_o = delivered && move_o.uses.decode;
  assign out_valid_o = word_valid_q && inner_ready && move_o.uses.emit;
  assign out_data_o = move_o.uses.emit && !refuse_i ? word_o : '0;

  // Fetch

  // A choice waits for the last comparison to be counted.
  assign room = !word_valid_q || (delivered && !(fetch_q.uses.choose && move_o.uses.compare));
  assign in_ready_o = fetch_valid_q && room && fetch_q.source == FromInput;
  assign digest_ready_o = fetch_valid_q && room && fetch_q.source == FromDigest;
  assign encoded_ready_o = fetch_valid_q && room && fetch_q.source == FromEncoder;
  assign move_ready_o = !fetch_valid_q || (room && source_valid);
  assign idle_o = !fetch_valid_q && !word_valid_q;

  always_comb begin
    unique case (fetch_q.source)
      FromInput: source_valid = in_valid_i;
      FromDigest: source_valid = digest_valid_i;
      FromEncoder: source_valid = encoded_valid_i;
      default: source_valid = 1'b1;
    endcase
  end

  logic in_turn, same, use_store, use_digest;

  assign in_turn = uncompared_q == '0 && fetch_q.source == FromDigest;
  assign same = !differs_q && !unequal_q;
  assign use_store = fetch_q.uses.choose ? in_turn && same :
      fetch_q.source == FromStore || fetch_q.uses.compare || fetch_q.uses.verify;
  assign use_digest = fetch_q.uses.choose ? in_turn && !same : fetch_q.source == FromDigest;

  always_ff @(posedge clk_i) begin
    if (wipe_i) begin
      fetch_q <= '0;
      fetch_valid_q <= 1'b0;
      word_o <= '0;
      move_o <= '0;
      word_valid_q <= 1'b0;
      differs_q <= 1'b0;
      unequal_q <= 1'b0;
      uncompared_q <= '1;
      wrong_hash_o <= 1'b0;
      fault_o <= 1'b0;
    end else begin
      if (job_i) uncompared_q <= words_in(PartU, job_rank_i) + words_in(PartV, job_rank_i);

      if (move_ready_o) begin
        fetch_q <= move_data_i;
        fetch_valid_q <= move_valid_i;
      end

      if (fetch_valid_q && room && source_valid) begin
        word_o <= ({64{use_store}} & stored) ^ ({64{use_digest}} & digest_data_i) ^
            (fetch_q.source == FromInput ? in_data_i : '0) ^
            (fetch_q.source == FromEncoder ? encoded_data_i : '0) ^
            (fetch_q.source == FromSuffix ? 64'(fetch_q.suffix) : '0);
        move_o <= fetch_q;
        word_valid_q <= 1'b1;
        if (fetch_q.uses.compare) begin
          unequal_q <= unequal_q | (stored != encoded_data_i);
          uncompared_q <= uncompared_q - 1'b1;
        end
        if (fetch_q.uses.choose && !in_turn) fault_o <= 1'b1;
      end else if (delivered) begin
        word_valid_q <= 1'b0;
      end

      // A compared word is the XOR of its two sides.
      differs_q <= differs_q | (move_o.uses.compare & (word_o != '0));
      wrong_hash_o <= wrong_hash_o | (move_o.uses.verify & (word_o != '0));
    end
  end

  sdp_ram #(
      .Width(64),
      .Depth(256)
  ) u_store (
      .clk_i,
      .write_i     (wipe_i || (word_valid_q && move_o.uses.store)),
      .write_addr_i(wipe_i ? wipe_addr_i : move_o.address),
      .write_data_i(wipe_i ? '0 : word_o),
      .read_i      (move_ready_o),
      .read_addr_i (move_data_i.address),
      .read_data_o (stored)
  );

endmodule
