// SPDX-License-Identifier: Apache-2.0
// Combinational multipliers in GF(2^M), side by side.
//
// Operands are bit-sliced: [i][l] is bit i of lane l. A simulator then works on all lanes at once,
// a word at a time. With one lane, an operand is simply an element.
module gf_mul #(
    parameter int unsigned M     = 13,
    parameter int unsigned Lanes = 1
) (
    input  logic [M-1:0][Lanes-1:0] a_i,
    input  logic [M-1:0][Lanes-1:0] b_i,
    output logic [M-1:0][Lanes-1:0] product_o
);

  localparam gf_pkg::gf_t Tail = gf_pkg::Tails[M];

  if (Lanes == 1) begin : gen_element
    assign product_o = M'(gf_pkg::mul(M, gf_pkg::gf_t'(a_i), gf_pkg::gf_t'(b_i)));
  end else begin : gen_sliced
    always_comb begin
      logic [Lanes-1:0] terms[2*M-1];
      for (int k = 0; k < 2 * M - 1; k++) terms[k] = '0;
      for (int i = 0; i < M; i++) for (int j = 0; j < M; j++) terms[i+j] ^= a_i[i] & b_i[j];
      for (int k = 2 * M - 2; k >= M; k--) begin
        for (int i = 0; i < M; i++) if (Tail[i]) terms[k-M+i] ^= terms[k];
      end
      for (int k = 0; k < M; k++) product_o[k] = terms[k];
    end
  end

endmodule
