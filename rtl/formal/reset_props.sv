// SPDX-License-Identifier: Apache-2.0
// Bound into the top module of every proof. Registers and RAM start with any contents, the first
// cycle is a reset, and so may any later one be.
module reset_props (
    input logic clk_i,
    input logic rst_ni
);

  logic first_q = 1'b1;

  always @(posedge clk_i) first_q <= 1'b0;
  always_comb if (first_q) starts_in_reset : assume (!rst_ni);

endmodule

bind `PROOF_TOP reset_props u_reset_props (.*);
