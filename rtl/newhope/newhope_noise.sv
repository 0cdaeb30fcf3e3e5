// SPDX-License-Identifier: Apache-2.0
// Everything that is drawn from a job's coins, at two coefficients a ChaCha20 word.
//
// The secret and the first error go to a queue that has room for both. Bob's second error and the
// bits that dither his hints are stored so that a key bit's number finds them. Nothing can stall,
// so the time is always the same.
module newhope_noise
  import newhope_pkg::*;
#(
    parameter int unsigned Butterflies = 8
) (
    input logic       clk_i,
    input logic       rst_ni,
    input logic       wipe_i,
    input logic [6:0] wipe_addr_i,

    input logic        key_valid_i,  // four words
    input logic [63:0] key_data_i,

    output logic                     out_valid_o,
    input  logic                     out_ready_i,
    output noise_t [Butterflies-1:0] out_data_o,

    output logic         complete_o,
    input  logic         enable_i,
    input  logic         wanted_i,    // otherwise both outputs are 0
    input  logic   [7:0] key_bit_i,
    output noise_t [3:0] errors_o,    // two enabled cycles later
    output logic         dither_o
);

  // Sample

  logic [255:0] key_q;
  logic [2:0] key_words_q;
  logic word_valid, counted_q, pair_valid_q;
  logic [63:0] word;

  newhope_chacha u_chacha (
      .clk_i,
      .wipe_i,
      .run_i      (key_words_q[2] && !complete_o),
      .key_i      (key_q),
      .out_valid_o(word_valid),
      .out_data_o (word)
  );

  // Words are counted as they arrive, and pairs as they leave: 512 of each make a polynomial.
  logic [10:0] words_q, pairs_q;
  logic [3:0][63:0] dither_q;
  logic [1:0][1:0][4:0] weights_q;
  noise_t [1:0] pair_q;
  logic is_dither;

  assign is_dither = words_q[10:9] == 2'd3;

  always_ff @(posedge clk_i) begin
    if (wipe_i) begin
      {key_q, key_words_q, words_q, pairs_q, dither_q, weights_q, pair_q} <= '0;
      {counted_q, pair_valid_q, complete_o} <= '0;
    end else begin
      if (key_valid_i) {key_q, key_words_q} <= {key_data_i, key_q[255:64], key_words_q + 1'b1};
      if (word_valid) words_q <= words_q + 1'b1;
      if (word_valid && is_dither && !complete_o) begin
        dither_q   <= {word, dither_q[3:1]};
        complete_o <= words_q[1:0] == '1;
      end

      if (word_valid) begin
        for (int i = 0; i < 4; i++) weights_q[i/2][i%2] <= 5'($countones(word[16*i+:16]));
      end
      for (int i = 0; i < 2; i++) pair_q[i] <= 6'(weights_q[i][0]) - 6'(weights_q[i][1]);
      counted_q <= word_valid && !is_dither;
      pair_valid_q <= counted_q;
      if (pair_valid_q) pairs_q <= pairs_q + 1'b1;
    end
  end

  // Queue the first two polynomials

  logic group_valid, queue_ready;
  noise_t [Butterflies-1:0] group;

  stream_gather #(
      .Width($bits(pair_q)),
      .Parts(Butterflies / 2)
  ) u_gather (
      .clk_i,
      .rst_ni     (!wipe_i),
      .in_valid_i (pair_valid_q && !pairs_q[10]),
      .in_data_i  (pair_q),
      .out_valid_o(group_valid),
      .out_data_o (group)
  );

  stream_fifo #(
      .Width($bits(group)),
      .Depth(2 * N / Butterflies)
  ) u_queue (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .in_valid_i(group_valid),
      .in_ready_o(queue_ready),
      .in_data_i (group),
      .out_valid_o,
      .out_ready_i,
      .out_data_o(out_data_o)
  );

  never_overflows :
  assert property (@(posedge clk_i) disable iff (!rst_ni || wipe_i) group_valid |-> queue_ready);

  // Keep the third, in quarters

  logic odd_q;
  logic [1:0] dither_word_q;
  logic [3:0] dither_bits_q;  // one from each word
  logic [6:0] write_addr;

  assign write_addr = wipe_i ? wipe_addr_i : pairs_q[6:0];

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      odd_q <= key_bit_i[0];
      dither_word_q <= key_bit_i[7:6];
      for (int i = 0; i < 4; i++) dither_bits_q[i] <= dither_q[i][key_bit_i[5:0]];
      dither_o <= wanted_i && dither_bits_q[dither_word_q];
    end
  end

  for (genvar j = 0; j < 4; j++) begin : gen_quarter
    // sdp_ram would put so few bits in LUTs, which this core is shorter of than block RAM.
    (* no_rw_check, ram_style = "block" *) logic [$bits(pair_q)-1:0] mem_q[128];
    noise_t [1:0] stored_q;

    always_ff @(posedge clk_i) begin
      if (wipe_i || (pair_valid_q && pairs_q[10:7] == 4'(8 + j))) mem_q[write_addr] <= pair_q;
      if (enable_i) begin
        stored_q <= mem_q[key_bit_i[7:1]];
        errors_o[j] <= wanted_i ? stored_q[odd_q] : '0;
      end
    end
  end

  the_key_is_steady_once_chacha_runs :
  assert property (@(posedge clk_i) disable iff (!rst_ni || wipe_i)
      key_valid_i |-> !key_words_q[2]);

endmodule
