// SPDX-License-Identifier: Apache-2.0
// Evaluates a monic polynomial on the whole field with the additive FFT, and hands the values on
// one a cycle. Value number p is that at the element whose bits are p's, reversed.
module keygen_evaluate #(
    parameter int unsigned M     = 6,
    parameter int unsigned T     = 4,
    parameter int unsigned Width = 2   // of the FFT: a power of two, at least 2
) (
    input logic clk_i,
    input logic rst_ni,
    input logic wipe_i,  // within each reset, for as long as gf_fft needs

    input  logic         in_valid_i,
    output logic         in_ready_o,
    input  logic [M-1:0] in_data_i,   // the T coefficients below the leading 1, highest first

    output logic         out_valid_o,
    input  logic         out_ready_i,
    output logic [M-1:0] out_data_o
);

  logic [$clog2(T+2)-1:0] sent_q;
  logic [$clog2(Width)-1:0] lane_q;
  logic [Width-1:0][M-1:0] values;
  logic [M-1:0] term;
  logic leading, sending, valid, ready, term_valid, term_ready;

  assign leading = sent_q == '0;
  assign sending = 32'(sent_q) <= T;
  assign valid = sending && (leading || in_valid_i);
  assign in_ready_o = sending && !leading && ready;
  assign out_data_o = values[lane_q];

  // The FFT's input enables a long shift register, even in reset, so it comes from a register.
  stream_reg #(
      .Width(M)
  ) u_term (
      .clk_i,
      .rst_ni,
      .in_valid_i (valid),
      .in_ready_o (ready),
      .in_data_i  (leading ? M'(1) : in_data_i),
      .out_valid_o(term_valid),
      .out_ready_i(term_ready),
      .out_data_o (term)
  );

  // The FFT wipes itself only while it is out of reset.
  gf_fft #(
      .M     (M),
      .Degree(T),
      .Width (Width)
  ) u_fft (
      .clk_i,
      .rst_ni     (rst_ni || wipe_i),
      .wipe_i,
      .in_valid_i (term_valid),
      .in_ready_o (term_ready),
      .in_data_i  (term),
      .out_valid_o,
      .out_ready_i(out_ready_i && lane_q == '1),
      .out_data_o (values)
  );

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {sent_q, lane_q} <= '0;
    end else begin
      if (valid && ready) sent_q <= sent_q + 1'b1;
      if (out_valid_o && out_ready_i) lane_q <= lane_q + 1'b1;
    end
  end

endmodule
