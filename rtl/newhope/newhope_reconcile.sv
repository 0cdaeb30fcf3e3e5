// SPDX-License-Identifier: Apache-2.0
// What becomes of the quads that leave the butterflies: residues for the output, or HelpRec and
// then Rec, at a key bit a cycle. Everything moves, and counts as valid, only with `enable_i`.
//
// Both functions work on quotients and remainders by Q. HelpRec measures from 8 v + 4 dither to the
// nearest multiple of 2 Q. Rec measures from 8 v to that of 8 Q, once the hints are taken from the
// quotients.
module newhope_reconcile
  import newhope_pkg::*;
(
    input logic clk_i,
    input logic enable_i,
    input logic reconciling_i,
    input logic given_hints_i,  // they come with the ciphertext

    input logic         valid_i,
    input quad_t        quad_i,
    input noise_t [3:0] errors_i,
    input logic         dither_i,

    output logic           residues_valid_o,
    output residue_t [3:0] residues_o,

    output logic        hints_valid_o,
    output hint_t [3:0] hints_o,
    input  hint_t [3:0] hints_i,        // in the same cycle

    output logic bit_valid_o,
    output logic bit_o
);

  localparam int unsigned HintCycles = DivideCycles + DistanceCycles + 1;
  localparam int unsigned BitCycles = HintCycles + 1 + DistanceCycles;

  logic [BitCycles:1] valid_q;

  always_ff @(posedge clk_i) begin
    if (enable_i) valid_q <= {valid_q[BitCycles-1:1], valid_i};
  end

  assign residues_valid_o = enable_i && !reconciling_i && valid_q[DivideCycles];
  assign hints_valid_o = enable_i && reconciling_i && valid_q[HintCycles];
  assign bit_valid_o = enable_i && reconciling_i && valid_q[BitCycles];

  // Divide, and keep each result until its turn

  logic [3:0][2:0] dithered_quotients, quotients;
  residue_t [3:0] dithered_rests, rests;
  logic [3:0] odd;

  for (genvar j = 0; j < 4; j++) begin : gen_part
    logic [1:0][2:0] early;

    newhope_divide u_divide (
        .clk_i,
        .enable_i,
        .scale_i    (reconciling_i),
        .value_i    (quad_i[j]),
        .noise_i    (errors_i[j]),
        .dither_i,
        .quotients_o(early),
        .rests_o    ({dithered_rests[j], residues_o[j]})
    );

    assign odd[j] = early[1][0];

    delay_line #(
        .Width (3),
        .Cycles(DistanceCycles)
    ) u_dithered (
        .clk_i,
        .enable_i,
        .data_i(early[1]),
        .data_o(dithered_quotients[j])
    );

    delay_line #(
        .Width (3),
        .Cycles(DistanceCycles + 1)
    ) u_quotient (
        .clk_i,
        .enable_i,
        .data_i(early[0]),
        .data_o(quotients[j])
    );

    delay_line #(
        .Width ($bits(residue_t)),
        .Cycles(DistanceCycles + 2)
    ) u_rest (
        .clk_i,
        .enable_i,
        .data_i(residues_o[j]),
        .data_o(rests[j])
    );
  end

  // HelpRec

  logic near;
  logic [3:0][1:0] halves;

  newhope_distance #(
      .Limit(2)
  ) u_help (
      .clk_i,
      .enable_i,
      .wholes_i  ('0),
      .rests_i   (dithered_rests),
      .mirrored_i(odd),
      .near_o    (near)
  );

  // A near point is rounded to the nearest, and a far one down.
  always_comb begin
    for (int j = 0; j < 4; j++) halves[j] = 2'((dithered_quotients[j] + 3'(near)) >> 1);
  end

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      for (int j = 0; j < 3; j++) hints_o[j] <= halves[j] - halves[3];
      hints_o[3] <= {halves[3][0], !near};
    end
  end

  // Rec

  hint_t [3:0] hints;
  logic [3:0][2:0] steps;
  logic [3:0][1:0] wholes_q;
  logic [3:0] upper_q;

  always_comb begin
    hints = given_hints_i ? hints_i : hints_o;
    for (int j = 0; j < 4; j++) begin
      steps[j] = quotients[j] - (j < 3 ? {hints[j], 1'b0} : '0) - 3'(hints[3]);
    end
  end

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      for (int j = 0; j < 4; j++) begin
        upper_q[j]  <= steps[j][2];
        wholes_q[j] <= steps[j][1:0] ^ {2{steps[j][2]}};
      end
    end
  end

  newhope_distance #(
      .Limit(8)
  ) u_recover (
      .clk_i,
      .enable_i,
      .wholes_i  (wholes_q),
      .rests_i   (rests),
      .mirrored_i(upper_q),
      .near_o    (bit_o)
  );

endmodule
