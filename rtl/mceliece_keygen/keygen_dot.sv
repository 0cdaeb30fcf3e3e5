// SPDX-License-Identifier: Apache-2.0
// The inner product of two words over GF(2), one a cycle.
//
// Every stage is exactly one six-input LUT deep: the first adds three products, and each later one
// six sums. That costs 0.4 LUT a product. Stages add whole slices, which simulates quickly.
module keygen_dot
  import keygen_pkg::*;
#(
    parameter int unsigned Width  = 100,
    parameter int unsigned Stages = 3     // at least 2, with 3 * 6^(Stages - 1) >= Width
) (
    input  logic             clk_i,
    input  logic             enable_i,
    input  logic [Width-1:0] a_i,
    input  logic [Width-1:0] b_i,
    output logic             product_o  // Stages enabled cycles later
);

  for (genvar s = 0; s < Stages; s++) begin : gen_stage
    localparam int unsigned Sums = ceil_div(Width, 3 * 6 ** s);
    logic [Sums-1:0] sums_q;

    if (s == 0) begin : gen_products
      function automatic logic [Sums-1:0] fold(logic [Width-1:0] terms);
        logic [3*Sums-1:0] x = '0;
        x[Width-1:0] = terms;
        return x[0+:Sums] ^ x[Sums+:Sums] ^ x[2*Sums+:Sums];
      endfunction
      always_ff @(posedge clk_i) if (enable_i) sums_q <= fold(a_i & b_i);
    end else begin : gen_sums
      localparam int unsigned Terms = ceil_div(Width, 3 * 6 ** (s - 1));
      function automatic logic [Sums-1:0] fold(logic [Terms-1:0] terms);
        logic [6*Sums-1:0] x = '0;
        logic [Sums-1:0] sum = '0;
        x[Terms-1:0] = terms;
        for (int i = 0; i < 6; i++) sum ^= x[i*Sums+:Sums];
        return sum;
      endfunction
      always_ff @(posedge clk_i) if (enable_i) sums_q <= fold(gen_stage[s-1].sums_q);
    end
  end

  assign product_o = gen_stage[Stages-1].sums_q;

endmodule
