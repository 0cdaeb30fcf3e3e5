// SPDX-License-Identifier: Apache-2.0
// One level of the additive FFT: Width / 2 butterflies on values 2^Level apart.
//
// While that distance is at least Width / 2, a beat's lower half holds consecutive values and its
// upper half their partners. A commutator regroups the beats of the level before, in Delay cycles.
// The butterflies take one more.
module gf_fft_level
  import gf_pkg::*;
#(
    parameter int unsigned M     = 13,
    parameter int unsigned Width = 8,
    parameter int unsigned Level = 0,
    parameter int unsigned Delay = 0,   // 2^Level / (Width / 2), or 0 for no commutator
    parameter int unsigned Start = 1    // enabled cycles until the first butterfly; at least 1
) (
    input logic clk_i,
    input logic restart_i,
    input logic enable_i,

    input  logic [Width-1:0][M-1:0] data_i,
    output logic [Width-1:0][M-1:0] data_o
);

  localparam int unsigned Half = Width / 2;
  localparam int unsigned LaneBits = $clog2(Width);
  localparam int unsigned BeatBits = M - LaneBits;
  localparam int unsigned Gap = 1 << Level < Half ? 1 << Level : Half;
  localparam gf_fft_pkg::row_t Twiddles = gf_fft_pkg::twiddles(M, Level);

  // The twiddle is linear in the position, so the beat and the lane each give a term.
  function automatic gf_t twiddle(logic [M-1:0] position);
    gf_t sum = '0;
    for (int i = Level + 1; i < M; i++) sum ^= Twiddles[i] & {MaxM{position[i]}};
    return sum;
  endfunction

  logic [BeatBits-1:0] next_beat_q;
  gf_t twiddle_q;
  logic [Width-1:0][M-1:0] paired;

  always_ff @(posedge clk_i) begin
    if (restart_i) begin
      next_beat_q <= BeatBits'(1 - Start);
      twiddle_q   <= '0;
    end else if (enable_i) begin
      next_beat_q <= next_beat_q + 1'b1;
      twiddle_q   <= twiddle({next_beat_q, LaneBits'(0)});
    end
  end

  if (Delay == 0) begin : gen_direct
    assign paired = data_i;
  end else begin : gen_commutator
    logic [Half*M-1:0] lower, upper;
    logic straight_q;

    always_ff @(posedge clk_i) begin
      if (restart_i) straight_q <= 1'b1;
      else if (enable_i) straight_q <= next_beat_q[$clog2(Delay)];
    end

    assign lower = data_i[0+:Half];
    assign paired[Half+:Half] = straight_q ? upper : lower;

    delay_line #(
        .Width (2 * Half * M),
        .Cycles(Delay)
    ) u_delay (
        .clk_i,
        .enable_i,
        .data_i({data_i[Half+:Half], straight_q ? lower : upper}),
        .data_o({upper, paired[0+:Half]})
    );
  end

  for (genvar pair = 0; pair < Half; pair++) begin : gen_butterfly
    localparam int unsigned Lane = pair / Gap * 2 * Gap + pair % Gap;
    localparam gf_t LaneTwiddle = twiddle(M'(Lane));

    logic [M-1:0] first_q, second_q;

    always_ff @(posedge clk_i) begin
      if (enable_i) begin
        automatic logic [M-1:0] first;
        first = paired[Lane] ^ M'(mul(M, twiddle_q ^ LaneTwiddle, gf_t'(paired[Lane+Gap])));
        first_q  <= first;
        second_q <= first ^ paired[Lane+Gap];
      end
    end

    assign data_o[Lane] = first_q;
    assign data_o[Lane+Gap] = second_q;
  end

endmodule
