// SPDX-License-Identifier: Apache-2.0
// ML-KEM-512, -768 and -1024 (FIPS 203), whole, behind the shell's core interface.
//
//             sequencer     +--> sponge --+--> noise --------+
//                 |         |             +--> matrix -------+--> arithmetic --+
//   input -->   mover   ----+------------ | -- keys, u, v, m +                 |
//   output <-- and store <---- digests ---+                                    |
//                        <---- encoded polynomials ----------------------------+
//
// docs/mlkem-core.md describes the design and its cycle budget.
module mlkem_core
  import mlkem_pkg::*;
  import mlkem_program_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,

    input  logic        job_valid_i,
    output logic        job_ready_o,
    input  logic [ 7:0] job_op_i,
    input  logic [ 7:0] job_variant_i,
    input  logic [23:0] job_in_words_i,
    input  logic [23:0] job_out_words_i,

    input  logic        in_valid_i,
    output logic        in_ready_o,
    input  logic [63:0] in_data_i,

    output logic        out_valid_o,
    input  logic        out_ready_i,
    output logic [63:0] out_data_o,

    output logic       done_o,
    output logic [7:0] status_o,
    output logic [2:0] stage_o
);

  logic start, stopped, idle, key_unreduced, wrong_hash, fault, refuse, wipe;
  logic [2:0] op;
  logic [7:0] wipe_addr;
  rank_t rank;
  work_t work;

  mlkem_control u_control (
      .clk_i,
      .rst_ni,
      .job_valid_i,
      .job_ready_o,
      .job_op_i,
      .job_variant_i,
      .job_in_words_i,
      .job_out_words_i,
      .done_o,
      .status_o,
      .start_o        (start),
      .op_o           (op),
      .rank_o         (rank),
      .work_o         (work),
      .finished_i     (stopped && idle),
      .key_unreduced_i(key_unreduced),
      .wrong_hash_i   (wrong_hash),
      .fault_i        (fault),
      .refuse_o       (refuse),
      .wipe_o         (wipe),
      .wipe_addr_o    (wipe_addr)
  );

  logic request_valid, request_taken, request_long, matrix_complete, next_valid, next_ready;
  entry_t request_entry;
  move_t next, move;
  mlkem_abi_pkg::stage_e stage;

  assign stage_o = stage;

  mlkem_sequencer u_sequencer (
      .clk_i,
      .rst_ni           (!wipe),
      .start_i          (start),
      .op_i             (op),
      .rank_i           (rank),
      .transpose_i      (!work.generate_key),
      .stage_o          (stage),
      .stopped_o        (stopped),
      .request_valid_i  (request_valid),
      .request_taken_o  (request_taken),
      .request_entry_i  (request_entry),
      .request_long_i   (request_long),
      .matrix_complete_i(matrix_complete),
      .move_valid_o     (next_valid),
      .move_ready_i     (next_ready),
      .move_data_o      (next)
  );

  logic hash_valid, hash_ready, decode_valid, decode_ready, encoded_valid, encoded_ready;
  logic hashed_valid, hashed_ready, hashed_last, digest_ready, noise_ready, uniform_ready;
  logic [63:0] word, hashed, encoded;
  hash_tag_t hashed_tag;

  mlkem_mover u_mover (
      .clk_i,
      .wipe_i         (wipe),
      .wipe_addr_i    (wipe_addr),
      .job_i          (job_valid_i && job_ready_o),
      .job_rank_i     (rank_t'(job_variant_i)),
      .move_valid_i   (next_valid),
      .move_ready_o   (next_ready),
      .move_data_i    (next),
      .idle_o         (idle),
      .in_valid_i,
      .in_ready_o,
      .in_data_i,
      .digest_valid_i (hashed_valid && hashed_tag.sink == SinkDigest),
      .digest_ready_o (digest_ready),
      .digest_data_i  (hashed),
      .encoded_valid_i(encoded_valid),
      .encoded_ready_o(encoded_ready),
      .encoded_data_i (encoded),
      .word_o         (word),
      .move_o         (move),
      .hash_valid_o   (hash_valid),
      .hash_ready_i   (hash_ready),
      .decode_valid_o (decode_valid),
      .decode_ready_i (decode_ready),
      .out_valid_o,
      .out_ready_i,
      .out_data_o,
      .refuse_i       (refuse),
      .wrong_hash_o   (wrong_hash),
      .fault_o        (fault)
  );

  logic unused_by_sponge_and_decoder;
  assign unused_by_sponge_and_decoder = ^{move.uses, move.address, move.hash, move.suffix};

  logic squeezed_valid, squeezed_ready, squeezed_last;
  logic [63:0] squeezed;
  hash_tag_t squeezed_tag;

  keccak_sponge #(
      .TagBits($bits(hash_tag_t))
  ) u_sponge (
      .clk_i,
      .rst_ni       (!wipe),
      .in_valid_i   (hash_valid),
      .in_ready_o   (hash_ready),
      .in_data_i    (word),
      .in_function_i(move.hash_function),
      .in_last_i    (move.source == FromSuffix),
      .in_bytes_i   (3'(move.suffix_bytes)),
      .in_words_i   (move.hash_words),
      .in_tag_i     (move.hash_tag),
      .out_valid_o  (squeezed_valid),
      .out_ready_i  (squeezed_ready),
      .out_data_o   (squeezed),
      .out_last_o   (squeezed_last),
      .out_tag_o    (squeezed_tag)
  );

  stream_reg #(
      .Width(65 + $bits(hash_tag_t))
  ) u_hashed (
      .clk_i,
      .rst_ni     (!wipe),
      .in_valid_i (squeezed_valid),
      .in_ready_o (squeezed_ready),
      .in_data_i  ({squeezed, squeezed_last, squeezed_tag}),
      .out_valid_o(hashed_valid),
      .out_ready_i(hashed_ready),
      .out_data_o ({hashed, hashed_last, hashed_tag})
  );

  always_comb begin
    unique case (hashed_tag.sink)
      SinkDigest: hashed_ready = digest_ready;
      SinkMatrix: hashed_ready = uniform_ready;
      default: hashed_ready = noise_ready;
    endcase
  end

  logic [15:0] matrix_ready;
  logic matrix_read;
  entry_t matrix_entry;
  index_t matrix_index;
  fields_t matrix_data;

  mlkem_matrix u_matrix (
      .clk_i,
      .rst_ni         (!wipe),
      .rank_i         (rank),
      .request_valid_o(request_valid),
      .request_taken_i(request_taken),
      .request_entry_o(request_entry),
      .request_long_o (request_long),
      .in_valid_i     (hashed_valid && hashed_tag.sink == SinkMatrix),
      .in_ready_o     (uniform_ready),
      .in_data_i      (hashed),
      .in_last_i      (hashed_last),
      .in_entry_i     (hashed_tag.entry),
      .ready_o        (matrix_ready),
      .complete_o     (matrix_complete),
      .read_i         (matrix_read),
      .read_entry_i   (matrix_entry),
      .read_index_i   (matrix_index),
      .read_data_o    (matrix_data)
  );

  mlkem_arith u_arith (
      .clk_i,
      .rst_ni,
      .wipe_i         (wipe),
      .wipe_addr_i    (wipe_addr),
      .start_i        (start),
      .work_i         (work),
      .rank_i         (rank),
      .noise_valid_i  (hashed_valid && hashed_tag.sink inside {SinkSecret, SinkError}),
      .noise_ready_o  (noise_ready),
      .noise_data_i   (hashed),
      .noise_secret_i (hashed_tag.sink == SinkSecret),
      .decode_valid_i (decode_valid),
      .decode_ready_o (decode_ready),
      .decode_data_i  (word),
      .decode_poly_i  (move.poly),
      .key_unreduced_o(key_unreduced),
      .matrix_ready_i (matrix_ready),
      .matrix_read_o  (matrix_read),
      .matrix_entry_o (matrix_entry),
      .matrix_index_o (matrix_index),
      .matrix_data_i  (matrix_data),
      .encoded_valid_o(encoded_valid),
      .encoded_ready_i(encoded_ready),
      .encoded_data_o (encoded)
  );

endmodule
