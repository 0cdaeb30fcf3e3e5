// SPDX-License-Identifier: Apache-2.0
// Queues the output of the PRF and samples it from the centred binomial distribution (FIPS 203,
// algorithm 8), at a quad a cycle. The queue holds all of a job's noise, so the sponge never waits.
//
// wipe_i must follow reset, and clears it in 256 cycles.
module mlkem_noise
  import mlkem_pkg::*;
(
    input logic  clk_i,
    input logic  rst_ni,
    input logic  wipe_i,
    input rank_t rank_i,

    input  logic        in_valid_i,
    output logic        in_ready_o,
    input  logic [63:0] in_data_i,
    input  logic        in_secret_i,  // eta1 and not eta2

    output logic  out_valid_o,
    input  logic  out_ready_i,
    output quad_t out_quad_o,
    output logic  out_secret_o
);

  typedef logic signed [2:0] sample_t;

  logic word_valid, word_ready, word_secret, bits_valid, bits_ready, bits_secret, unused_aligned;
  logic [63:0] word;
  logic [23:0] bits;
  sample_t [3:0] samples, out_samples;

  stream_fifo #(
      .Width(65),
      .Depth(256)
  ) u_queue (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .in_valid_i,
      .in_ready_o,
      .in_data_i  ({in_data_i, in_secret_i}),
      .out_valid_o(word_valid),
      .out_ready_i(word_ready),
      .out_data_o ({word, word_secret})
  );

  // A quad takes eta bytes.
  stream_unpack #(
      .Unit    (8),
      .MaxUnits(3)
  ) u_cut (
      .clk_i,
      .rst_ni       (!wipe_i),
      .in_valid_i   (word_valid),
      .in_ready_o   (word_ready),
      .in_data_i    (word),
      .in_units_i   (3'(eta(word_secret, rank_i))),
      .in_tag_i     (word_secret),
      .out_valid_o  (bits_valid),
      .out_ready_i  (bits_ready),
      .out_data_o   (bits),
      .out_tag_o    (bits_secret),
      .out_aligned_o(unused_aligned)
  );

  function automatic sample_t weight(logic [2:0] x);
    return {1'b0, x[0] & x[1] | x[0] & x[2] | x[1] & x[2], ^x};
  endfunction

  for (genvar c = 0; c < 4; c++) begin : gen_sample
    logic [2:0] plus, minus;
    assign {minus, plus} = eta(bits_secret, rank_i) == 2'd3 ?
        bits[6*c+:6] : {1'b0, bits[4*c+2+:2], 1'b0, bits[4*c+:2]};
    assign samples[c] = weight(plus) - weight(minus);
    assign out_quad_o[c] = coef_t'(out_samples[c]);
  end

  stream_reg #(
      .Width($bits(samples) + 1)
  ) u_tail (
      .clk_i,
      .rst_ni    (!wipe_i),
      .in_valid_i(bits_valid),
      .in_ready_o(bits_ready),
      .in_data_i ({samples, bits_secret}),
      .out_valid_o,
      .out_ready_i,
      .out_data_o({out_samples, out_secret_o})
  );

endmodule
