// SPDX-License-Identifier: Apache-2.0
// Steps through an operation's program and spells each step out as moves, one a word.
// Nothing secret reaches it: its timing follows from the operation, the rank and the matrix.
module mlkem_sequencer
  import keccak_pkg::*;
  import mlkem_abi_pkg::*;
  import mlkem_pkg::*;
  import mlkem_program_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,

    input  logic         start_i,
    input  logic   [2:0] op_i,       // these three are steady from start_i on
    input  rank_t        rank_i,
    input  logic         transpose_i,
    output stage_e       stage_o,
    output logic         stopped_o,

    input  logic   request_valid_i,
    output logic   request_taken_o,
    input  entry_t request_entry_i,
    input  logic   request_long_i,
    input  logic   matrix_complete_i,

    output logic  move_valid_o,
    input  logic  move_ready_i,
    output move_t move_data_o
);

  step_t steps[256];

  for (genvar op = 0; op < 8; op++) begin : gen_op
    localparam program_t Program = program_of(3'(op));
    for (genvar n = 0; n < 32; n++) begin : gen_step
      assign steps[32*op+n] = Program[n];
    end
  end

  step_t step_q;
  logic [4:0] next_q;
  logic [7:0] word_q;
  logic [3:0] nonce_q, next_nonce;
  logic suffix_q;  // the step's words are out, and its message is still to be closed
  logic moved, last_word, counts_nonce, again, step_over;

  assign stage_o = step_q.stage;
  assign stopped_o = step_q.source == Stop;
  assign move_valid_o = !stopped_o && (step_q.hash != HashMatrix || request_valid_i);
  assign moved = move_valid_o && move_ready_i;
  assign request_taken_o = moved && suffix_q && step_q.hash == HashMatrix;

  assign last_word = word_q == words_in(step_q.length, rank_i) - 1'b1;
  // The nonce runs from 0 to 2k - 1 over two steps.
  assign counts_nonce = step_q.hash == HashSecret || step_q.hash == HashErrorU;
  assign next_nonce = nonce_q + 1'b1 == {rank_i, 1'b0} ? '0 : nonce_q + 1'b1;
  assign again = counts_nonce && next_nonce != '0 && next_nonce != 4'(rank_i);
  assign step_over = step_q.hash == HashMatrix ? matrix_complete_i :
      moved && (step_q.uses.close ? suffix_q && !again : last_word);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      step_q <= '{StageLoad, Stop, Seed, '0, AtU, NoHash};
      next_q <= '0;
      word_q <= '0;
      nonce_q <= '0;
      suffix_q <= 1'b0;
    end else begin
      if (start_i || step_over) begin
        step_q <= steps[{op_i, next_q}];
        next_q <= next_q + 1'b1;
      end
      if (moved) begin
        word_q   <= suffix_q || last_word ? '0 : word_q + 1'b1;
        suffix_q <= last_word && step_q.uses.close;
        if (suffix_q && counts_nonce) nonce_q <= next_nonce;
      end
    end
  end

  always_comb begin
    move_data_o = '0;
    move_data_o.source = suffix_q ? FromSuffix : step_q.source;
    move_data_o.uses = suffix_q ? '0 : step_q.uses;
    move_data_o.address = step_q.place | word_q;
    move_data_o.hash = step_q.hash != NoHash;
    move_data_o.hash_tag = '{sink: SinkDigest, entry: request_entry_i};

    unique case (step_q.length)
      PartU:   move_data_o.poly = PolyU;
      PartV:   move_data_o.poly = PolyV;
      Vector:  move_data_o.poly = PolyKey;
      default: move_data_o.poly = PolyMessage;
    endcase

    unique case (step_q.hash)
      HashSeed, HashMessage: begin
        move_data_o.hash_function = Sha3x512;
        move_data_o.hash_words = 8'd8;
        if (step_q.hash == HashSeed) begin
          move_data_o.suffix = 16'(rank_i);
          move_data_o.suffix_bytes = 2'd1;
        end
      end
      HashSecret, HashErrorU, HashErrorV: begin
        move_data_o.hash_function = Shake256;
        move_data_o.hash_words = {3'b0, eta(step_q.hash == HashSecret, rank_i), 3'b0};
        move_data_o.hash_tag.sink = step_q.hash == HashSecret ? SinkSecret : SinkError;
        move_data_o.suffix = counts_nonce ? 16'(nonce_q) : 16'({rank_i, 1'b0});
        move_data_o.suffix_bytes = 2'd1;
      end
      HashMatrix: begin
        move_data_o.hash_function = Shake128;
        move_data_o.hash_words = request_long_i ? 8'(5 * MaxRate) : 8'(3 * MaxRate);
        move_data_o.hash_tag.sink = SinkMatrix;
        // A[i][j] is sampled from rho || j || i.
        move_data_o.suffix = transpose_i ?
            {8'(request_entry_i.column), 8'(request_entry_i.row)} :
            {8'(request_entry_i.row), 8'(request_entry_i.column)};
        move_data_o.suffix_bytes = 2'd2;
      end
      default: begin
        move_data_o.hash_function = step_q.hash == HashReject ? Shake256 : Sha3x256;
        move_data_o.hash_words = 8'd4;
      end
    endcase
  end

endmodule
