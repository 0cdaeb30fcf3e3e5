// SPDX-License-Identifier: Apache-2.0
// Expands a seed to SHAKE256(64 || seed) and deals it out, 16 bits a cycle: s, the keys of the
// field ordering, the coefficients of beta, and the next attempt's seed.
//
// s is not stored. Once the other fields are dealt, the seed itself is offered, and then s from a
// second run of the hash. Reset wipes the block, and it starts when the reset ends.
module keygen_expand
  import keygen_pkg::*;
#(
    parameter int unsigned M = 6,
    parameter int unsigned T = 4,
    parameter int unsigned N = 48
) (
    input logic clk_i,
    input logic rst_ni,

    input logic [255:0] seed_i,  // the same until reset

    output logic        key_valid_o,
    input  logic        key_ready_i,
    output logic [31:0] key_data_o,

    output logic         beta_valid_o,
    input  logic         beta_ready_i,
    output logic [M-1:0] beta_data_o,

    output logic         dealt_o,      // stays high until reset
    output logic [255:0] next_seed_o,  // with dealt_o

    output logic        secret_valid_o,
    input  logic        secret_ready_i,
    output logic [15:0] secret_data_o
);

  // In units of 16 bits.
  localparam int unsigned SUnits = s_bytes(N) / 2;
  localparam int unsigned Units = SUnits + (2 << M) + T + 16;
  localparam int unsigned CountBits = $clog2(Units);

  typedef enum logic [2:0] {
    SkipS,
    Keys,
    Beta,
    NextSeed,
    Seed,
    S,
    Finished
  } field_e;

  field_e field_q;
  logic [CountBits-1:0] count_q, last;
  logic [2:0] sent_q;  // words of the message
  logic [15:0] cut, unit, low_q;
  logic [4:0][63:0] message;
  logic [63:0] text, hash, word;
  logic hash_run_n, send_ready, text_valid, text_ready, text_last, hash_valid, hash_ready;
  logic word_valid, word_ready, cut_valid, cut_ready;
  logic unit_valid, unit_ready, step;
  logic unused_last, unused_tag, unused_unit_tag, unused_aligned;

  // The sponge is reset while the seed is offered, and so starts again.
  assign hash_run_n = rst_ni && field_q != Seed;
  assign message = 320'({seed_i, 8'd64});

  // The sponge is large, so the wires to and from it are long. Each way has a cycle of its own.
  stream_reg #(
      .Width(65)
  ) u_text (
      .clk_i,
      .rst_ni     (hash_run_n),
      .in_valid_i (sent_q != 3'd5),
      .in_ready_o (send_ready),
      .in_data_i  ({sent_q[2], sent_q[2] ? message[4] : message[3'(sent_q[1:0])]}),
      .out_valid_o(text_valid),
      .out_ready_i(text_ready),
      .out_data_o ({text_last, text})
  );

  keccak_sponge #(
      .CountBits(CountBits)
  ) u_sponge (
      .clk_i,
      .rst_ni       (hash_run_n),
      .in_valid_i   (text_valid),
      .in_ready_o   (text_ready),
      .in_data_i    (text),
      .in_function_i(keccak_pkg::Shake256),
      .in_last_i    (text_last),
      .in_bytes_i   (3'd1),
      .in_words_i   (CountBits'(ceil_div(Units, 4))),
      .in_tag_i     (1'b0),
      .out_valid_o  (hash_valid),
      .out_ready_i  (hash_ready),
      .out_data_o   (hash),
      .out_last_o   (unused_last),
      .out_tag_o    (unused_tag)
  );

  stream_reg u_word (
      .clk_i,
      .rst_ni     (hash_run_n),
      .in_valid_i (hash_valid),
      .in_ready_o (hash_ready),
      .in_data_i  (hash),
      .out_valid_o(word_valid),
      .out_ready_i(word_ready),
      .out_data_o (word)
  );

  stream_unpack #(
      .Unit    (16),
      .MaxUnits(1)
  ) u_unpack (
      .clk_i,
      .rst_ni       (hash_run_n),
      .in_valid_i   (word_valid),
      .in_ready_o   (word_ready),
      .in_data_i    (word),
      .in_units_i   (2'd1),
      .in_tag_i     (1'b0),
      .out_valid_o  (cut_valid),
      .out_ready_i  (cut_ready),
      .out_data_o   (cut),
      .out_tag_o    (unused_unit_tag),
      .out_aligned_o(unused_aligned)
  );

  // This cuts the timing path from the consumers' ready signals to the unpacker's enables.
  stream_reg #(
      .Width(16)
  ) u_unit (
      .clk_i,
      .rst_ni     (hash_run_n),
      .in_valid_i (cut_valid),
      .in_ready_o (cut_ready),
      .in_data_i  (cut),
      .out_valid_o(unit_valid),
      .out_ready_i(unit_ready),
      .out_data_o (unit)
  );

  always_comb begin
    unique case (field_q)
      SkipS: {last, unit_ready} = {CountBits'(SUnits - 1), 1'b1};
      Keys: {last, unit_ready} = {CountBits'((2 << M) - 1), !count_q[0] || key_ready_i};
      Beta: {last, unit_ready} = {CountBits'(T - 1), beta_ready_i};
      NextSeed, Seed: {last, unit_ready} = {CountBits'(15), 1'b1};
      default: {last, unit_ready} = {CountBits'(SUnits - 1), field_q == S && secret_ready_i};
    endcase
  end

  assign step = field_q == Seed ? secret_ready_i : unit_valid && unit_ready;
  assign key_valid_o = unit_valid && field_q == Keys && count_q[0];
  assign key_data_o = {unit, low_q};
  assign beta_valid_o = unit_valid && field_q == Beta;
  assign beta_data_o = unit[M-1:0];
  assign dealt_o = field_q >= Seed;
  assign secret_valid_o = field_q == Seed || (unit_valid && field_q == S);
  assign secret_data_o = field_q == Seed ? seed_i[16*count_q[3:0]+:16] : unit;

  always_ff @(posedge clk_i) begin
    if (!hash_run_n) sent_q <= '0;
    else if (sent_q != 3'd5 && send_ready) sent_q <= sent_q + 1'b1;

    if (!rst_ni) begin
      field_q <= SkipS;
      {count_q, low_q, next_seed_o} <= '0;
    end else begin
      if (step) begin
        count_q <= count_q == last ? '0 : count_q + 1'b1;
        if (count_q == last) field_q <= field_e'(field_q + 1'b1);
        low_q <= unit;
      end
      if (unit_valid && field_q == NextSeed) next_seed_o <= {unit, next_seed_o[255:16]};
    end
  end

  the_seed_is_steady_until_reset :
  assert property (@(posedge clk_i) disable iff (!rst_ni) rst_ni |=> $stable(seed_i));

endmodule
