// SPDX-License-Identifier: Apache-2.0
// Queues the polynomials that come in the transformed domain: those of the input, which it unpacks
// and checks, and then a, which it samples at a candidate a cycle.
//
// No job has more than two, and the queue holds both, so it takes a word of input every cycle.
module newhope_values
  import newhope_pkg::*;
#(
    parameter int unsigned Butterflies = 8
) (
    input logic clk_i,
    input logic rst_ni,
    input logic wipe_i,

    input  logic        in_valid_i,
    output logic        in_ready_o,
    input  logic [63:0] in_data_i,
    // A pulse at the end of the first or second polynomial, if a coefficient so far was Q or more.
    output logic [ 1:0] unreduced_o,

    input  logic        candidates_valid_i,
    output logic        candidates_ready_o,
    input  logic [63:0] candidates_data_i,

    output logic                       out_valid_o,
    input  logic                       out_ready_i,
    output residue_t [Butterflies-1:0] out_data_o
);

  localparam int unsigned GroupBits = Butterflies * $bits(residue_t);
  localparam int unsigned WordBits = $clog2(N / Butterflies);

  // Unpack and check

  logic unpacked_valid;
  residue_t [Butterflies-1:0] unpacked, sampled;

  if (GroupBits < 64) begin : gen_narrow
    logic [1:0] unused;

    stream_unpack #(
        .Unit    (GroupBits / 7),
        .MaxUnits(7)
    ) u_unpack (
        .clk_i,
        .rst_ni       (!wipe_i),
        .in_valid_i,
        .in_ready_o,
        .in_data_i,
        .in_units_i   (3'd7),
        .in_tag_i     (1'b0),
        .out_valid_o  (unpacked_valid),
        .out_ready_i  (1'b1),
        .out_data_o   (unpacked),
        .out_tag_o    (unused[0]),
        .out_aligned_o(unused[1])
    );
  end else begin : gen_wide
    stream_widen #(
        .Unit (GroupBits / 7),
        .Units(7)
    ) u_unpack (
        .clk_i,
        .rst_ni     (!wipe_i),
        .in_valid_i,
        .in_ready_o,
        .in_data_i,
        .out_valid_o(unpacked_valid),
        .out_ready_i(1'b1),
        .out_data_o (unpacked)
    );
  end

  logic [WordBits:0] groups_q;
  logic bad, bad_q;

  always_comb begin
    bad = bad_q;
    // Q - 1 is 3 * 2^12.
    for (int k = 0; k < Butterflies; k++) bad |= &unpacked[k][13:12] && |unpacked[k][11:0];
  end

  always_ff @(posedge clk_i) begin
    unreduced_o <= '0;
    if (wipe_i) begin
      {groups_q, bad_q} <= '0;
    end else if (unpacked_valid) begin
      {groups_q, bad_q} <= {groups_q + 1'b1, bad};
      if (groups_q[WordBits-1:0] == '1) unreduced_o[groups_q[WordBits]] <= bad;
    end
  end

  // Sample

  logic candidate_valid, accepted_q, reduced_valid_q, sampled_valid;
  logic [1:0] unused_cut;
  logic [15:0] candidate;
  logic [10:0] count_q;
  residue_t low_q, multiple_q, reduced_q;

  stream_unpack #(
      .Unit    (16),
      .MaxUnits(1)
  ) u_cut (
      .clk_i,
      .rst_ni       (!wipe_i),
      .in_valid_i   (candidates_valid_i),
      .in_ready_o   (candidates_ready_o),
      .in_data_i    (candidates_data_i),
      .in_units_i   (2'd1),
      .in_tag_i     (1'b0),
      .out_valid_o  (candidate_valid),
      .out_ready_i  (1'b1),
      .out_data_o   (candidate),
      .out_tag_o    (unused_cut[0]),
      .out_aligned_o(unused_cut[1])
  );

  always_ff @(posedge clk_i) begin
    low_q <= residue_t'(candidate);
    multiple_q <= '0;
    for (int i = 1; i < 5; i++) if (candidate >= 16'(i * Q)) multiple_q <= residue_t'(i * Q);
    reduced_q <= low_q - multiple_q;

    if (wipe_i) begin
      {accepted_q, reduced_valid_q, count_q} <= '0;
    end else begin
      accepted_q <= candidate_valid && candidate < 16'(5 * Q);
      reduced_valid_q <= accepted_q && !count_q[10];
      if (accepted_q && !count_q[10]) count_q <= count_q + 1'b1;
    end
  end

  stream_gather #(
      .Width($bits(residue_t)),
      .Parts(Butterflies)
  ) u_gather (
      .clk_i,
      .rst_ni     (!wipe_i),
      .in_valid_i (reduced_valid_q),
      .in_data_i  (reduced_q),
      .out_valid_o(sampled_valid),
      .out_data_o (sampled)
  );

  // Queue

  logic queue_ready;

  stream_fifo #(
      .Width(GroupBits),
      .Depth(2 << WordBits)
  ) u_queue (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .in_valid_i(unpacked_valid || sampled_valid),
      .in_ready_o(queue_ready),
      .in_data_i (sampled_valid ? sampled : unpacked),
      .out_valid_o,
      .out_ready_i,
      .out_data_o
  );

  nothing_is_lost :
  assert property (@(posedge clk_i) disable iff (!rst_ni || wipe_i)
      unpacked_valid || sampled_valid |-> queue_ready && unpacked_valid != sampled_valid);

endmodule
