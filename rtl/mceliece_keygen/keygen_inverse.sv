// SPDX-License-Identifier: Apache-2.0
// Inverts an element of GF(2^M) in M - 1 cycles, as its power 2^M - 2. Reset wipes it.
module keygen_inverse #(
    parameter int unsigned M = 13
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic         start_i,
    input  logic [M-1:0] element_i,  // with start_i
    output logic         busy_o,     // from the cycle after it
    output logic [M-1:0] inverse_o   // from then until the next start
);

  logic [M-1:0] element_q, product;
  logic [$clog2(M)-1:0] left_q;

  assign busy_o = left_q != '0;

  gf_mul #(
      .M(M)
  ) u_mul (
      .a_i      (inverse_o),
      .b_i      (element_q),
      .product_o(product)
  );

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {element_q, inverse_o, left_q} <= '0;
    end else if (start_i) begin
      element_q <= element_i;
      inverse_o <= M'(1);
      left_q <= $clog2(M)'(M - 1);
    end else if (busy_o) begin
      inverse_o <= M'(gf_pkg::mul(M, gf_pkg::gf_t'(product), gf_pkg::gf_t'(product)));
      left_q <= left_q - 1'b1;
    end
  end

endmodule
