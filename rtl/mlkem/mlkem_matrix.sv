// SPDX-License-Identifier: Apache-2.0
// Samples the matrix (FIPS 203, algorithm 7) at four candidates a cycle, and keeps it.
//
// It asks for three SHAKE128 blocks for each entry, so that the sponge can go on to the next
// without waiting to hear whether they were enough. For one entry in 120 they are not; that entry
// is asked for again, with the five blocks that the standard's appendix B allows as a bound.
//
// The matrix follows from the public seed alone. So its timing may vary, and it needs no wipe.
module mlkem_matrix
  import mlkem_pkg::*;
(
    input logic  clk_i,
    input logic  rst_ni,
    input rank_t rank_i,

    output logic   request_valid_o,  // stays high until taken, though the entry may change
    input  logic   request_taken_i,
    output entry_t request_entry_o,
    output logic   request_long_o,   // five blocks

    input  logic          in_valid_i,
    output logic          in_ready_o,
    input  logic   [63:0] in_data_i,
    input  logic          in_last_i,
    input  entry_t        in_entry_i,

    output logic [15:0] ready_o,  // by entry
    output logic        complete_o,

    input  logic    read_i,
    input  entry_t  read_entry_i,
    input  index_t  read_index_i,
    output fields_t read_data_o
);

  // Cut and compare

  fields_t candidates, candidates_q;
  entry_t cut_entry, entry_q;
  logic cut_valid, cut_last, cut_aligned, last_q;
  logic [3:0] accepted_q;

  stream_unpack #(
      .Unit    (16),
      .MaxUnits(3),
      .TagBits ($bits(entry_t) + 1)
  ) u_cut (
      .clk_i,
      .rst_ni,
      .in_valid_i,
      .in_ready_o,
      .in_data_i,
      .in_units_i   (2'd3),
      .in_tag_i     ({in_entry_i, in_last_i}),
      .out_valid_o  (cut_valid),
      .out_ready_i  (1'b1),
      .out_data_o   (candidates),
      .out_tag_o    ({cut_entry, cut_last}),
      .out_aligned_o(cut_aligned)
  );

  always_ff @(posedge clk_i) begin
    candidates_q <= candidates;
    entry_q <= cut_entry;
    last_q <= rst_ni && cut_valid && cut_last && cut_aligned;
    for (int c = 0; c < 4; c++) accepted_q[c] <= rst_ni && cut_valid && candidates[c] < 12'(Q);
  end

  // Deal the accepted ones out to four banks, each with an address of its own

  logic [8:0] count_q;  // coefficients so far; it stops at 256 or just past
  logic [2:0] ahead[5];  // accepted candidates before each one
  logic [8:0] total;

  always_comb begin
    ahead[0] = '0;
    for (int c = 0; c < 4; c++) ahead[c+1] = ahead[c] + 3'(accepted_q[c]);
    total = count_q[8] ? count_q : count_q + 9'(ahead[4]);
  end

  for (genvar b = 0; b < 4; b++) begin : gen_bank
    logic [1:0] turn;  // which accepted candidate is this bank's
    logic [6:0] index;
    logic [11:0] value;

    always_comb begin
      turn  = 2'(b) - count_q[1:0];
      index = count_q[8:2] + 7'(3'(count_q[1:0]) > 3'(b));
      value = candidates_q[0];
      for (int c = 1; c < 4; c++) if (ahead[c] == 3'(turn)) value = candidates_q[c];
    end

    sdp_ram #(
        .Width(12),
        .Depth(1024)
    ) u_ram (
        .clk_i,
        .write_i     (3'(turn) < ahead[4] && !index[6]),
        .write_addr_i({entry_q, index[5:0]}),
        .write_data_i(value),
        .read_i,
        .read_addr_i ({read_entry_i, read_index_i}),
        .read_data_o (read_data_o[b])
    );
  end

  // Keep track of the entries

  logic [15:0] wanted, asked_q, short_q;

  always_comb begin
    for (int e = 0; e < 16; e++) wanted[e] = 3'(e / 4) < rank_i && 3'(e % 4) < rank_i;
  end

  assign request_long_o = short_q[request_entry_o];

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      count_q <= '0;
      asked_q <= '0;
      short_q <= '0;
      ready_o <= '0;
      complete_o <= 1'b0;
      request_valid_o <= 1'b0;
      request_entry_o <= '0;
    end else begin
      count_q <= last_q ? '0 : total;
      if (request_taken_i) asked_q[request_entry_o] <= 1'b1;
      if (last_q && total[8]) ready_o[entry_q] <= 1'b1;
      if (last_q && !total[8]) begin
        asked_q[entry_q] <= 1'b0;
        short_q[entry_q] <= 1'b1;
      end

      complete_o <= ready_o != '0 && ready_o == wanted;
      request_valid_o <= (wanted & ~asked_q) != '0 && !request_taken_i;
      for (int e = 15; e >= 0; e--) if (wanted[e] && !asked_q[e]) request_entry_o <= 4'(e);
    end
  end

endmodule
