// SPDX-License-Identifier: Apache-2.0
// The systemiser's schedule: one step a cycle, from counters alone.
//
// A pass loads some parked columns into the engine's registers and then sends every row through.
// Meanwhile the next pass's columns are parked behind the matrix, a stolen cycle each.
//
// The columns come in parts, and a pass without columns ends each part but the last.
module keygen_passes
  import keygen_pkg::*;
#(
    parameter  int unsigned Rows      = 40,
    parameter  int unsigned Columns   = 64,
    parameter  int unsigned Pivots    = 3,
    parameter  int unsigned Strip     = 8,
    parameter  int unsigned Mu        = 4,
    localparam int unsigned AddrBits  = $clog2(Rows + Strip),
    localparam int unsigned CountBits = $clog2(Strip + 1)
) (
    input logic clk_i,
    input logic rst_ni,
    input logic semi_i,  // from before the reset ends

    input logic word_i,     // a unit vector or a column is waiting
    input logic room_i,     // the output can take another row
    input logic drained_i,  // no step is under way
    input logic singular_i,

    // The step, if any:
    output logic                 insert_o,     // write the waiting word at addr_o
    output logic                 load_o,       // read addr_o into register index_o
    output logic                 row_o,        // send the row at addr_o through
    output logic                 candidate_o,  // which is not yet a pivot row
    output logic                 pivot_o,      // write pivot row index_o at addr_o
    output logic [ AddrBits-1:0] addr_o,
    output logic [CountBits-1:0] index_o,

    // The pass; these change only while nothing but loads and inserts is under way.
    output logic                 between_o,    // there is none
    output logic [CountBits-1:0] loaded_o,     // its columns
    output logic [CountBits-1:0] pivots_o,     // the last pass's, if they are to be eliminated
    output logic                 trial_o,      // it has one column, and the candidates' rows alone
    output logic                 strip_o       // its products are part of the public key
);

  typedef logic [AddrBits-1:0] addr_t;
  typedef logic [CountBits-1:0] count_t;
  typedef logic [$clog2(Columns+1)-1:0] columns_t;

  typedef enum logic [2:0] {
    Identity,
    Settle,
    Load,
    Sweep,
    Flush
  } state_e;

  // Without `semi_i` the columns start at Square.
  typedef enum logic [1:0] {
    Lead,    // the square block but for its last Mu columns
    Trials,
    Square,  // what is left of the square block
    Rest
  } part_e;

  state_e state_q;
  part_e part_q, next_part;  // of the wanted columns, and of those after them
  addr_t row_q, first_q;  // the rows before first_q are pivot rows
  logic wrapped_q;
  count_t parked_q, wanted_q;
  columns_t left_q, length;  // of next_part: its columns that are not yet wanted, and all
  addr_t next_row;
  count_t most, share;
  logic last_row, more, eliminate;

  assign last_row = row_q == addr_t'(Rows - 1);
  assign next_row = last_row ? '0 : row_q + 1'b1;
  assign more = !singular_i && (part_q != Rest || wanted_q != '0);
  assign eliminate = pivots_o != '0;
  assign between_o = state_q == Load;

  assign insert_o = word_i && (state_q == Identity || (state_q != Load && parked_q != wanted_q));
  assign load_o = state_q == Load && index_o != wanted_q;
  assign row_o = state_q == Sweep && !insert_o && room_i;
  assign candidate_o = row_o && eliminate && !wrapped_q;
  assign pivot_o = state_q == Flush && !insert_o;

  always_comb begin
    if (state_q == Load) addr_o = addr_t'(Rows) + addr_t'(index_o);
    else if (insert_o && state_q != Identity) addr_o = addr_t'(Rows) + addr_t'(parked_q);
    else addr_o = row_q;
  end

  assign next_part = wanted_q == '0 ? part_e'(part_q + 1'b1) : part_q;

  always_comb begin
    unique case (next_part)
      Trials:  {most, length} = {count_t'(1), columns_t'(2 * Mu)};
      Rest:    {most, length} = {count_t'(Strip), columns_t'(Columns - Rows)};
      default: {most, length} = {count_t'(Pivots), columns_t'(Mu)};
    endcase
  end

  assign share = left_q < columns_t'(most) ? count_t'(left_q) : most;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      state_q <= Identity;
      {row_q, first_q, wrapped_q, parked_q, pivots_o, index_o, loaded_o, trial_o, strip_o} <= '0;
      wanted_q <= count_t'(Pivots);
      left_q <= columns_t'(semi_i ? Rows - Mu - Pivots : Rows - Pivots);
      part_q <= semi_i ? Lead : Square;
    end else begin
      if (insert_o && state_q != Identity) parked_q <= parked_q + 1'b1;
      if (load_o || pivot_o) index_o <= index_o + 1'b1;
      if (row_o || pivot_o || (insert_o && state_q == Identity)) row_q <= next_row;

      unique case (state_q)
        Identity: if (insert_o && last_row) state_q <= Settle;
        Settle: begin
          index_o <= '0;
          if (drained_i && parked_q == wanted_q && more) begin
            state_q <= Load;
            if (wanted_q == '0) left_q <= length;
          end
        end
        Load:
        if (!load_o) begin
          state_q <= Sweep;
          {index_o, parked_q, wrapped_q} <= '0;
          first_q <= row_q;
          pivots_o <= part_q inside {Lead, Square} ? loaded_o : '0;
          loaded_o <= wanted_q;
          trial_o <= part_q == Trials && wanted_q != '0;
          strip_o <= part_q == Rest;
          wanted_q <= share;
          left_q <= left_q - columns_t'(share);
          part_q <= next_part;
        end
        Sweep:
        if (row_o) begin
          if (last_row) wrapped_q <= 1'b1;
          if (next_row == first_q) state_q <= eliminate ? Flush : Settle;
          if (last_row && trial_o) begin
            state_q <= Settle;
            row_q   <= first_q;
          end
        end
        default: if (pivot_o && index_o == pivots_o - 1'b1) state_q <= Settle;
      endcase
    end
  end

endmodule
