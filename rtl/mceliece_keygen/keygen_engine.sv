// SPDX-License-Identifier: Apache-2.0
// The systemiser's datapath: a square matrix in RAM, a row a word, and Held registers as wide.
//
// Each cycle it forms one row, as a sum of the row just read, a word from outside and any of the
// last Pivots registers. It may write that row back, and multiplies it with every register.
//
//   cycle 0               read_i, read_addr_i
//   cycle 1               keep_i, insert_i, word_i, select_i, load_i
//   cycle 3               write_i, write_addr_i
//   cycle 3 + DotStages   products_o
module keygen_engine
  import keygen_pkg::*;
#(
    parameter  int unsigned Width     = 40,
    parameter  int unsigned Depth     = 48,
    parameter  int unsigned Pivots    = 3,
    parameter  int unsigned Held      = 8,
    parameter  int unsigned DotStages = 3,
    localparam int unsigned AddrBits  = $clog2(Depth)
) (
    input logic       clk_i,
    input logic       rst_ni,
    input logic       wipe_i,
    input wipe_addr_t wipe_addr_i,
    input logic       busy_i,       // high while any row is under way

    input logic                read_i,
    input logic [AddrBits-1:0] read_addr_i,

    input logic              keep_i,    // add the row that was read
    input logic              insert_i,  // add word_i
    input logic [ Width-1:0] word_i,
    input logic [Pivots-1:0] select_i,  // add these of the last registers
    input logic [  Held-1:0] load_i,    // then replace these registers with the row that was read

    input logic                write_i,
    input logic [AddrBits-1:0] write_addr_i,

    output logic [Held-1:0] products_o
);

  localparam int unsigned Groups = ceil_div(Pivots, 3);

  typedef logic [Width-1:0] row_t;

  row_t read_row, held_q[Held], kept_q, inserted_q, groups_q[Groups], row_q;
  logic enable;

  // Only row_q has a reset. In a wipe its zeros pass through the RAM into everything else.
  assign enable = busy_i || wipe_i;

  keygen_ram #(
      .Width(Width),
      .Depth(Depth)
  ) u_matrix (
      .clk_i,
      .wipe_i,
      .wipe_addr_i,
      .write_i,
      .write_addr_i,
      .write_data_i(row_q),
      .read_i,
      .read_addr_i,
      .read_data_o (read_row)
  );

  // Three selected registers fill a LUT.
  function automatic row_t group_sum(int group);
    row_t sum = '0;
    for (int i = 3 * group; i < 3 * group + 3; i++) begin
      if (i < Pivots) sum ^= select_i[i] ? held_q[Held-Pivots+i] : '0;
    end
    return sum;
  endfunction

  function automatic row_t row_sum();
    row_t sum = kept_q ^ inserted_q;
    for (int g = 0; g < Groups; g++) sum ^= groups_q[g];
    return sum;
  endfunction

  always_ff @(posedge clk_i) begin
    if (enable) begin
      kept_q <= keep_i ? read_row : '0;
      inserted_q <= insert_i ? word_i : '0;
      for (int g = 0; g < Groups; g++) groups_q[g] <= group_sum(g);
    end
    if (!rst_ni || wipe_i) row_q <= '0;
    else if (busy_i) row_q <= row_sum();
  end

  for (genvar i = 0; i < Held; i++) begin : gen_held
    always_ff @(posedge clk_i) if (load_i[i] || wipe_i) held_q[i] <= read_row;

    keygen_dot #(
        .Width (Width),
        .Stages(DotStages)
    ) u_dot (
        .clk_i,
        .enable_i (enable),
        .a_i      (row_q),
        .b_i      (held_q[i]),
        .product_o(products_o[i])
    );
  end

endmodule
