// SPDX-License-Identifier: Apache-2.0
// Eliminates up to Pivots columns in one pass over the rows, looking only at each row's prefix: its
// entries in those columns. It tells the engine which whole rows to hold and to add.
//
// The first candidates fill a slot for each column. After that, a candidate whose prefix is
// independent of those before takes the slot of one whose prefix was not, and that one leaves in
// its stead. So a row leaves, with its prefix cancelled, for each row that comes, and no address
// depends on the matrix. Last, the caller asks for the pivot rows by their prefixes.
module keygen_pivots #(
    parameter int unsigned Pivots = 4
) (
    input logic clk_i,
    input logic rst_ni,
    input logic clear_i,  // before each pass

    input logic [Pivots-1:0] last_i,       // one-hot: the pass's last column
    input logic [Pivots-1:0] prefix_i,
    input logic              row_i,        // a row comes with the prefix
    input logic              candidate_i,  // and it is not yet a pivot row
    input logic              pivot_i,      // form the row with this prefix from the slots

    // A cycle later:
    output logic              keep_o,     // the row that came is part of the one that leaves
    output logic [Pivots-1:0] select_o,   // and so are these slots
    output logic [Pivots-1:0] capture_o,  // the row that came then takes this slot
    output logic              singular_o  // a pivot row could not be formed
);

  typedef logic [Pivots-1:0] bits_t;

  // Row i of the prefixes' reduced echelon form, or zero, and the slots that add up to it.
  bits_t basis_q[Pivots], recipe_q[Pivots];
  bits_t cancel_q[Pivots];  // the slots that add up to a zero prefix, slot i among them
  bits_t filled_q, independent_q;

  function automatic bits_t lowest(bits_t bits);
    bits_t first;
    logic  seen = 1'b0;
    for (int i = 0; i < Pivots; i++) begin
      first[i] = bits[i] && !seen;
      seen |= bits[i];
    end
    return first;
  endfunction

  bits_t rest, recipe, lead, slot, evicted;
  logic full_q, filling, fresh;

  always_comb begin
    rest   = prefix_i;
    recipe = '0;
    for (int i = 0; i < Pivots; i++) begin
      rest ^= basis_q[i] & {Pivots{prefix_i[i]}};
      recipe ^= recipe_q[i] & {Pivots{prefix_i[i]}};
    end
    lead = lowest(rest);
    fresh = candidate_i && rest != '0;
    filling = candidate_i && !full_q;
    slot = lowest(full_q ? ~independent_q : ~filled_q);
    evicted = '0;
    for (int i = 0; i < Pivots; i++) evicted |= cancel_q[i] & {Pivots{slot[i]}};
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni || clear_i) begin
      for (int i = 0; i < Pivots; i++) {basis_q[i], recipe_q[i], cancel_q[i]} <= '0;
      {filled_q, independent_q, full_q} <= '0;
    end else if (candidate_i) begin
      for (int i = 0; i < Pivots; i++) begin
        if (lead[i] || (basis_q[i] & lead) != '0) begin
          basis_q[i]  <= basis_q[i] ^ rest;
          recipe_q[i] <= recipe_q[i] ^ recipe ^ slot;
        end
        if (filling && slot[i]) cancel_q[i] <= recipe ^ slot;
      end
      filled_q <= filled_q | slot;
      if ((slot & last_i) != '0) full_q <= 1'b1;
      if (fresh) independent_q <= independent_q | slot;
    end

    if (!rst_ni) begin
      keep_o <= 1'b0;
      select_o <= '0;
      capture_o <= '0;
      singular_o <= 1'b0;
    end else begin
      keep_o <= row_i && !fresh;
      select_o <= fresh ? evicted : recipe;
      capture_o <= fresh || filling ? slot : '0;
      if (pivot_i && rest != '0) singular_o <= 1'b1;
    end
  end

endmodule
