// SPDX-License-Identifier: Apache-2.0
// All the arithmetic on polynomials: a row of butterflies between the two ports of a RAM.
//
// The transform has Pease's constant geometry. Each forward layer pairs neighbours, and writes the
// results to the two halves of another slot; each inverse layer does the opposite. The wiring is
// therefore the same in every layer, and one layer follows another with no pause. The other passes
// go word by word, with a from slot 1, b from slot 0, and the factors from a stream.
//
// The whole pipeline moves in the cycles of `enable_o`. It waits for a late stream, and for
// `out_ready_i`. A wipe flushes it with zeros, which reach the RAM after StepCycles.
module newhope_ntt
  import newhope_abi_pkg::*;
  import newhope_pkg::*;
  import newhope_program_pkg::*;
#(
    parameter  int unsigned Butterflies = 8,                       // 4, 8 or 16
    localparam int unsigned WordBits    = $clog2(N / Butterflies)
) (
    input  logic                clk_i,
    input  logic                wipe_i,
    input  logic   [WordBits:0] wipe_addr_i,
    input  job_t                job_i,
    output stage_e              stage_o,
    output logic                enable_o,

    input  logic                       values_valid_i,
    output logic                       values_ready_o,
    input  residue_t [Butterflies-1:0] values_data_i,

    input  logic                     noise_valid_i,
    output logic                     noise_ready_o,
    input  noise_t [Butterflies-1:0] noise_data_i,

    input  logic       may_reconcile_i,
    output logic       reconciling_o,
    output logic [7:0] ahead_o,          // the number of the quad that leaves in two cycles

    input  logic  out_ready_i,
    output logic  out_valid_o,  // counts only with `enable_o`
    output quad_t out_quad_o
);

  localparam int unsigned StepBits = WordBits - 1;
  localparam int unsigned WordQuads = Butterflies / 4;

  typedef logic [WordBits+1:0] place_t;
  typedef coef_t [2*Butterflies-1:0] pair_t;  // two words

  typedef struct packed {
    logic valid;
    logic odd_layer;
    logic [7:0] step;
  } tag_t;

  // Sequence

  plan_t plan;
  tag_t issued, operand_tag, ahead_tag, result_tag;
  logic [3:0] layer;
  logic forward, inverse, streamed, starved, word_ends, takes;

  newhope_sequencer #(
      .Butterflies(Butterflies)
  ) u_sequencer (
      .clk_i,
      .rst_ni  (!wipe_i),
      .enable_i(enable_o),
      .job_i,
      .plan_o  (plan),
      .valid_o (issued.valid),
      .layer_o (layer),
      .step_o  (issued.step),
      .stage_o
  );

  tag_t tags_q[StepCycles];

  always_ff @(posedge clk_i) begin
    if (enable_o) begin
      tags_q[0] <= issued;
      for (int i = 1; i < StepCycles; i++) tags_q[i] <= tags_q[i-1];
    end
  end

  assign issued.odd_layer = layer[0];
  assign operand_tag = tags_q[1];
  assign ahead_tag = tags_q[StepCycles-2];
  assign result_tag = tags_q[StepCycles-1];
  assign ahead_o = ahead_tag.step;

  assign forward = plan.source == FromTwiddles;
  assign inverse = plan.source == FromMirror;
  assign reconciling_o = inverse && plan.emits;
  assign streamed = operand_tag.valid && !plan.unit;
  assign starved = streamed && (plan.source == FromValues && !values_valid_i ||
                                plan.source == FromNoise && !noise_valid_i ||
                                reconciling_o && !may_reconcile_i);
  assign enable_o = wipe_i || (job_i != '0 && out_ready_i && !starved);
  assign word_ends = !plan.emits || (operand_tag.step + 1'b1) % 8'(WordQuads) == '0;
  assign takes = enable_o && streamed && word_ends;
  assign values_ready_o = takes && plan.source == FromValues;
  assign noise_ready_o = takes && plan.source == FromNoise;

  // Address

  // The inverse leaves its results in bit-reversed order, which brings the four coefficients of
  // each key bit together. Reconciliation visits those quads in the order of the key bits.
  function automatic logic [7:0] reversed(logic [7:0] step);
    for (int i = 0; i < 8; i++) reversed[i] = step[7-i];
  endfunction

  function automatic place_t [1:0] neighbours(logic [1:0] slot, logic [StepBits-1:0] step);
    return {slot, step, 1'b1, slot, step, 1'b0};
  endfunction

  function automatic place_t [1:0] halves(logic [1:0] slot, logic [StepBits-1:0] step);
    return {slot, 1'b1, step, slot, 1'b0, step};
  endfunction

  place_t [1:0] read_place, write_place;
  logic [StepBits-1:0] read_step;
  logic [WordBits-1:0] read_word;
  logic [1:0] read_slot, write_slot;
  logic writes;

  assign read_step = StepBits'(plan.emits ? reversed(issued.step) >> (8 - StepBits) : issued.step);
  assign read_word = plan.emits ? issued.step[7-:WordBits] : issued.step[WordBits-1:0];
  assign read_slot = {issued.odd_layer, plan.slot[0]};
  assign write_slot = plan.slot ^ {result_tag.odd_layer, 1'b0};
  assign writes = enable_o && result_tag.valid && !plan.emits;

  always_comb begin
    if (forward) begin
      read_place  = neighbours(read_slot, read_step);
      write_place = halves(write_slot, StepBits'(result_tag.step));
    end else if (inverse) begin
      read_place  = halves(read_slot, read_step);
      write_place = neighbours(write_slot, StepBits'(result_tag.step));
    end else begin
      read_place  = {2'd1, read_word, 2'd0, read_word};
      write_place = {2{write_slot, result_tag.step[WordBits-1:0]}};
    end
  end

  // Compute

  pair_t operands, results, split, interleaved;
  logic [Butterflies-1:0][13:0] twiddles;

  newhope_poly_ram #(
      .Width   (Butterflies * $bits(coef_t)),
      .WordBits(WordBits)
  ) u_ram (
      .clk_i,
      .wipe_i,
      .wipe_addr_i,
      .write_i      ({writes && (forward || inverse), writes}),
      .write_place_i(write_place),
      .write_data_i (results),
      .read_i       (enable_o),
      .read_place_i (read_place),
      .read_data_o  (operands)
  );

  newhope_twiddles #(
      .Butterflies(Butterflies)
  ) u_twiddles (
      .clk_i,
      .enable_i (enable_o),
      .layer_i  (layer),
      .step_i   (inverse ? ~read_step : read_step),
      .factors_o(twiddles)
  );

  for (genvar k = 0; k < Butterflies; k++) begin : gen_lane
    coef_t a_q, b_q, x, y;
    factor_t factor;

    // The inverse has its operands exchanged, which cancels the sign of the mirrored factors.
    always_ff @(posedge clk_i) begin
      if (enable_o) begin
        a_q <= !plan.use_a ? '0 : forward ? operands[2*k] : operands[Butterflies+k];
        b_q <= !plan.use_b ? '0 : forward ? operands[2*k+1] : operands[k];
      end
    end

    always_comb begin
      unique case (plan.source)
        FromTwiddles: factor = factor_t'(signed'(twiddles[k]));
        FromMirror: factor = factor_t'(signed'(twiddles[Butterflies-1-k]));
        FromValues: factor = factor_t'(values_data_i[k]);
        default: factor = factor_t'(noise_data_i[k]);
      endcase
    end

    newhope_butterfly u_butterfly (
        .clk_i,
        .enable_i (enable_o),
        .inverse_i(inverse),
        .k_i      (plan.offset),
        .a_i      (a_q),
        .b_i      (b_q),
        .factor_i (plan.unit ? factor_t'(1) : factor),
        .x_o      (x),
        .y_o      (y)
    );

    assign {split[Butterflies+k], split[k]} = {y, x};
    assign interleaved[2*k+:2] = {y, x};
  end

  assign results = inverse ? interleaved : split;

  // Emit

  quad_t near, far;

  assign near = split[4*(result_tag.step%8'(WordQuads))+:4];
  assign far  = interleaved[4*(reversed(result_tag.step)%8'(2*WordQuads))+:4];

  always_ff @(posedge clk_i) begin
    if (enable_o) begin
      out_valid_o <= result_tag.valid && plan.emits;
      out_quad_o  <= inverse ? {far[3], far[1], far[2], far[0]} : near;
    end
  end

  logic unused_tags;
  assign unused_tags = ^{operand_tag.odd_layer, ahead_tag.valid, ahead_tag.odd_layer, plan.stage};

endmodule
