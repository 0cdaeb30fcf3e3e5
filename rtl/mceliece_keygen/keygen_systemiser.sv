// SPDX-License-Identifier: Apache-2.0
// Brings a Rows x Columns matrix (A | B) over GF(2) to the form (I | inverse(A) B), while storing
// only a square matrix U, which starts as a permutation and ends as the inverse of A.
//
// Columns come in once, in order. A pass over U's rows multiplies them with the next Pivots columns
// of A, which gives each row a prefix; the pass after it eliminates those prefixes by row
// operations on U. Then each pass multiplies U with Strip columns of B, which gives one strip of
// the result.
//
// With `semi_i` it stops before A's last Mu columns, and takes 2 Mu columns on trial. Each gives
// its products with the Mu rows that have no pivot yet, and changes nothing.
module keygen_systemiser
  import keygen_pkg::*;
#(
    parameter int unsigned Rows      = 40,
    parameter int unsigned Columns   = 64,
    parameter int unsigned PieceBits = 12,
    parameter int unsigned Pivots    = 3,
    parameter int unsigned Strip     = 8,   // a multiple of 8, from 2 * Pivots to 56
    parameter int unsigned Mu        = 4    // at most Rows - Pivots and Columns - Rows
) (
    input logic       clk_i,
    input logic       rst_ni,
    input logic       wipe_i,       // after each reset, for Rows + Strip cycles and at least 32
    input wipe_addr_t wipe_addr_i,
    input logic       semi_i,       // from before the reset or the wipe ends

    input  logic                 in_valid_i,
    output logic                 in_ready_o,
    input  logic [PieceBits-1:0] in_data_i,   // each column in whole pieces, lowest first

    output logic singular_o,  // either stays high until reset
    output logic inverted_o,

    output logic trial_valid_o,
    output logic trial_data_o,

    output logic             out_valid_o,
    input  logic             out_ready_i,
    output logic [Strip-1:0] out_data_o,   // a row of a strip; zero past the last column
    output logic [      2:0] out_bytes_o   // the strip's width
);

  localparam int unsigned AddrBits = $clog2(Rows + Strip);
  localparam int unsigned CountBits = $clog2(Strip + 1);
  localparam int unsigned QueueDepth = 32;

  function automatic int unsigned dot_stages();
    int unsigned stages = 2;
    while (3 * 6 ** (stages - 1) < Rows) stages++;
    return stages;
  endfunction

  // The age at which a step reaches each place.
  localparam int unsigned AtPrefix = 1;
  localparam int unsigned AtPivots = 2;
  localparam int unsigned AtSum = 3;
  localparam int unsigned AtWrite = 5;
  localparam int unsigned AtProducts = AtWrite + dot_stages();

  typedef struct packed {
    logic insert, load, row, candidate, pivot;
    logic [AddrBits-1:0] addr;
    logic [CountBits-1:0] index;
  } step_t;

  step_t step, steps_q[1:AtProducts];
  logic [AtProducts:1] busy_q;
  logic run_n, word_valid, between, trial;
  logic [CountBits-1:0] loaded, pivots;
  logic [Rows-1:0] word;
  logic [$clog2(QueueDepth):0] owed_q;  // rows of a strip that were started and not yet taken

  assign run_n = rst_ni && !wipe_i;

  keygen_gather #(
      .Width    (Rows),
      .PieceBits(PieceBits)
  ) u_gather (
      .clk_i,
      .rst_ni     (run_n),
      .in_valid_i,
      .in_ready_o,
      .in_data_i,
      .out_valid_o(word_valid),
      .out_ready_i(steps_q[AtSum].insert),
      .out_data_o (word)
  );

  logic inserting_q;  // the waiting word already has its step

  keygen_passes #(
      .Rows   (Rows),
      .Columns(Columns),
      .Pivots (Pivots),
      .Strip  (Strip),
      .Mu     (Mu)
  ) u_passes (
      .clk_i,
      .rst_ni     (run_n),
      .semi_i,
      .word_i     (word_valid && !inserting_q),
      .room_i     (!owed_q[$clog2(QueueDepth)]),
      .drained_i  (busy_q == '0),
      .singular_i (singular_o),
      .insert_o   (step.insert),
      .load_o     (step.load),
      .row_o      (step.row),
      .candidate_o(step.candidate),
      .pivot_o    (step.pivot),
      .addr_o     (step.addr),
      .index_o    (step.index),
      .between_o  (between),
      .loaded_o   (loaded),
      .pivots_o   (pivots),
      .trial_o    (trial),
      .strip_o    (inverted_o)
  );

  logic [Pivots-1:0] stored_prefix, prefix_q, select, capture;
  logic [Strip-1:0] products, masked, load;
  logic keep, produced, queue_ready;

  always_ff @(posedge clk_i) begin
    if (!run_n) begin
      for (int i = 1; i <= AtProducts; i++) steps_q[i] <= '0;
      {busy_q, inserting_q, owed_q, prefix_q} <= '0;
    end else begin
      steps_q[1] <= step;
      for (int i = 2; i <= AtProducts; i++) steps_q[i] <= steps_q[i-1];
      busy_q <= {busy_q[AtProducts-1:1], step.insert || step.load || step.row || step.pivot};
      inserting_q <= step.insert || (inserting_q && !steps_q[AtSum].insert);
      if ((step.row && inverted_o) != (out_valid_o && out_ready_i)) begin
        owed_q <= step.row && inverted_o ? owed_q + 1'b1 : owed_q - 1'b1;
      end
      if (steps_q[AtPrefix].pivot) prefix_q <= Pivots'(1) << steps_q[AtPrefix].index;
      else prefix_q <= steps_q[AtPrefix].row && pivots != '0 ? stored_prefix : '0;
    end
  end

  assign produced = steps_q[AtProducts].row || steps_q[AtProducts].pivot;
  assign masked = products & ~({Strip{1'b1}} << loaded);
  assign trial_valid_o = produced && trial;
  assign trial_data_o = products[0];

  keygen_ram #(
      .Width(Pivots),
      .Depth(Rows + Strip)
  ) u_prefixes (
      .clk_i,
      .wipe_i,
      .wipe_addr_i,
      .write_i     (produced),
      .write_addr_i(steps_q[AtProducts].addr),
      .write_data_i(masked[Pivots-1:0]),
      .read_i      (step.row),
      .read_addr_i (step.addr),
      .read_data_o (stored_prefix)
  );

  keygen_pivots #(
      .Pivots(Pivots)
  ) u_pivots (
      .clk_i,
      .rst_ni     (run_n),
      .clear_i    (between),
      .last_i     (Pivots'(1) << (pivots - 1'b1)),
      .prefix_i   (prefix_q),
      .row_i      (steps_q[AtPivots].row),
      .candidate_i(steps_q[AtPivots].candidate),
      .pivot_i    (steps_q[AtPivots].pivot),
      .keep_o     (keep),
      .select_o   (select),
      .capture_o  (capture),
      .singular_o
  );

  // While A is inverted, the first registers hold its columns and the last are the pivots' slots.
  assign load = Strip'(steps_q[AtSum].load) << steps_q[AtSum].index |
      Strip'(capture) << (Strip - Pivots);

  keygen_engine #(
      .Width    (Rows),
      .Depth    (Rows + Strip),
      .Pivots   (Pivots),
      .Held     (Strip),
      .DotStages(dot_stages())
  ) u_engine (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .wipe_addr_i,
      .busy_i      (busy_q != '0),
      .read_i      (steps_q[AtPivots].row || steps_q[AtPivots].load),
      .read_addr_i (steps_q[AtPivots].addr),
      .keep_i      (keep),
      .insert_i    (steps_q[AtSum].insert),
      .word_i      (word),
      .select_i    (select),
      .load_i      (load),
      .write_i     (busy_q[AtWrite] && !steps_q[AtWrite].load),
      .write_addr_i(steps_q[AtWrite].addr),
      .products_o  (products)
  );

  stream_fifo #(
      .Width(3 + Strip),
      .Depth(QueueDepth)
  ) u_queue (
      .clk_i,
      .rst_ni,
      .wipe_i,
      .in_valid_i(produced && inverted_o),
      .in_ready_o(queue_ready),
      .in_data_i ({3'((32'(loaded) + 7) / 8), masked}),
      .out_valid_o,
      .out_ready_i,
      .out_data_o({out_bytes_o, out_data_o})
  );

  queue_never_overflows :
  assert property (@(posedge clk_i) disable iff (!run_n) produced && inverted_o |-> queue_ready);

endmodule
