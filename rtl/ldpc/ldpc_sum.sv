// SPDX-License-Identifier: Apache-2.0
// Counts the ones in each column of many words, and adds a partial count. Counts are bit-sliced:
// plane k holds bit k of every column's count.
//
// Each level of counters takes a cycle. `partial_i` is due sum_levels(Inputs) cycles after the
// words, and the sum follows it by one.
module ldpc_sum
  import ldpc_pkg::*;
#(
    parameter int unsigned Width  = 128,
    parameter int unsigned Inputs = 42
) (
    input logic clk_i,
    input logic run_i,  // low holds everything
    input logic wipe_i, // clears the sum at once

    input  logic [ Width-1:0]            words_i  [Inputs],
    input  logic [Planes-1:0][Width-1:0] partial_i,
    output logic [Planes-1:0][Width-1:0] sum_o
);

  localparam int unsigned Levels = sum_levels(Inputs);

  typedef logic [Width-1:0] word_t;

  // Three six-input LUTs a column.
  function automatic void count(input word_t a, b, c, d, e, f, output word_t ones, twos, fours);
    word_t odd_abc = a ^ b ^ c, two_abc = a & b | (a ^ b) & c;
    word_t odd_def = d ^ e ^ f, two_def = d & e | (d ^ e) & f;
    ones  = odd_abc ^ odd_def;
    twos  = two_abc ^ two_def ^ odd_abc & odd_def;
    fours = two_abc & two_def | (two_abc ^ two_def) & odd_abc & odd_def;
  endfunction

  for (genvar l = 0; l <= Levels; l++) begin : gen_level
    localparam heights_t Heights = heights_after(Inputs, l);
    localparam heights_t Before = heights_after(Inputs, l > 0 ? l - 1 : 0);

    for (genvar k = 0; k < Planes; k++) begin : gen_plane
      // A heap is the ones, twos and fours of three planes' counters, then the bits that passed by.
      localparam int unsigned Ones = counters_for(Before[k]);
      localparam int unsigned Twos = Ones + (k > 0 ? counters_for(Before[k>0?k-1 : 0]) : 0);
      localparam int unsigned Fours = Twos + (k > 1 ? counters_for(Before[k>1?k-2 : 0]) : 0);
      localparam int unsigned Counters = l < Levels ? counters_for(Heights[k]) : 0;
      localparam int unsigned Read = l < Levels ? 6 * Counters : 3;

      for (genvar i = 0; i < Heights[k] || i < Read; i++) begin : gen_bit
        word_t word;
        if (i >= Heights[k]) begin : gen_padding
          assign word = '0;
        end else if (l == 0) begin : gen_input
          assign word = words_i[i];
        end else if (i < Ones) begin : gen_one
          assign word = gen_level[l-1].gen_plane[k].gen_counter[i].ones_q;
        end else if (i < Twos) begin : gen_two
          assign word = gen_level[l-1].gen_plane[k-1].gen_counter[i-Ones].twos_q;
        end else if (i < Fours) begin : gen_four
          assign word = gen_level[l-1].gen_plane[k-2].gen_counter[i-Twos].fours_q;
        end else begin : gen_passed
          always_ff @(posedge clk_i) begin
            if (run_i) word <= gen_level[l-1].gen_plane[k].gen_bit[6*Ones+i-Fours].word;
          end
        end
      end

      for (genvar c = 0; c < Counters; c++) begin : gen_counter
        word_t ones_q, twos_q, fours_q;
        always_ff @(posedge clk_i) begin
          if (run_i) begin
            automatic word_t ones, twos, fours;
            count(gen_bit[6*c].word, gen_bit[6*c+1].word, gen_bit[6*c+2].word, gen_bit[6*c+3].word,
                  gen_bit[6*c+4].word, gen_bit[6*c+5].word, ones, twos, fours);
            ones_q  <= ones;
            twos_q  <= twos;
            fours_q <= fours;
          end
        end
      end
    end
  end

  // The adder is one more counter a plane, each taking the carries of the two below. Where a heap
  // has a fourth bit, adder_takes() has shown that no carry comes from two planes below.
  localparam heights_t Final = heights_after(Inputs, Levels);

  for (genvar k = 0; k < Planes; k++) begin : gen_adder
    word_t carry, sixth, ones;
    /* verilator lint_off UNUSEDSIGNAL */
    word_t twos, fours;
    /* verilator lint_on UNUSEDSIGNAL */

    if (k > 0) begin : gen_carry
      assign carry = gen_adder[k-1].twos;
    end else begin : gen_lowest
      assign carry = '0;
    end

    if (Final[k] > 3) begin : gen_fourth
      assign sixth = gen_level[Levels].gen_plane[k].gen_bit[3].word;
    end else if (k > 1) begin : gen_far_carry
      assign sixth = gen_adder[k-2].fours;
    end else begin : gen_five
      assign sixth = '0;
    end

    always_comb begin
      count(gen_level[Levels].gen_plane[k].gen_bit[0].word,
            gen_level[Levels].gen_plane[k].gen_bit[1].word,
            gen_level[Levels].gen_plane[k].gen_bit[2].word, partial_i[k], sixth, carry, ones, twos,
            fours);
    end

    always_ff @(posedge clk_i) begin
      if (wipe_i) sum_o[k] <= '0;
      else if (run_i) sum_o[k] <= ones;
    end
  end

endmodule
