// SPDX-License-Identifier: Apache-2.0
// Sums products of polynomials in the NTT domain (FIPS 203, algorithm 11), at a quad a cycle.
//
// A product is a pass over 64 quads; partial sums wait in a RAM between passes, and the last pass
// streams the result out. The factors come from RAMs outside, which are read when read_o is high
// and answer a cycle later. The left factor is below 2^12 and the right one within 8 * 1664, so a
// sum stays within 2 * 4095 * 13312 + 2210 < 2^27. Results are within 2210.
//
// With zeros for the right factor, wipe_i clears it within 80 cycles.
module mlkem_mac
  import mlkem_pkg::*;
(
    input logic   clk_i,
    input logic   wipe_i,
    input index_t wipe_index_i,  // counts while wipe_i is high

    input  logic     product_valid_i,
    output logic     product_ready_o,
    input  product_t product_data_i,

    output logic    read_o,
    input  fields_t matrix_i,
    input  fields_t key_i,
    input  quad_t   vector_i,

    output logic  out_valid_o,
    input  logic  out_ready_i,
    output quad_t out_quad_o,
    output poly_e out_poly_o
);

  // Cycles from a product's arrival until each value stands in its register.
  localparam int unsigned Fetched = 1;
  localparam int unsigned Chosen = 2;
  localparam int unsigned Twisted = Chosen + MultiplyCycles;
  localparam int unsigned Reduced = Twisted + 3;

  typedef logic signed [12:0] residue_t;
  typedef logic signed [27:0] sum_t;

  logic [Reduced:1] valid_q;
  product_t product_q[1:Reduced];
  logic enable_q;

  // Only the first stage moves with read_o. The others follow a cycle late, so that their enable
  // comes from a register.
  assign read_o = wipe_i || (product_ready_o && (product_valid_i || valid_q != '0));

  always_ff @(posedge clk_i) begin
    enable_q <= read_o;

    if (read_o) {valid_q[Fetched], product_q[Fetched]} <= {product_valid_i, product_data_i};
    if (enable_q) begin
      valid_q[Reduced:Chosen] <= valid_q[Reduced-1:Fetched];
      for (int i = Chosen; i <= Reduced; i++) product_q[i] <= product_q[i-1];
    end
    if (wipe_i) valid_q <= '0;
  end

  fields_t left_q, late_left;
  quad_t right_q, late_right;
  residue_t [3:0] stored, partial_q, residue;

  always_ff @(posedge clk_i) begin
    if (enable_q) begin
      unique case (product_q[Fetched].operand)
        OperandMatrix: left_q <= matrix_i;
        OperandKey: left_q <= key_i;
        default: left_q <= {12'd0, 12'd1, 12'd0, 12'd1};
      endcase
      right_q <= vector_i;
      partial_q <= wipe_i || product_q[Twisted-2].first ? '0 : stored;
    end
  end

  delay_line #(
      .Width ($bits(fields_t) + $bits(quad_t)),
      .Cycles(MultiplyCycles - 1)
  ) u_delay (
      .clk_i,
      .enable_i(enable_q),
      .data_i  ({left_q, right_q}),
      .data_o  ({late_left, late_right})
  );

  sdp_ram #(
      .Width(4 * $bits(residue_t)),
      .Depth(64)
  ) u_partial (
      .clk_i,
      .write_i     (wipe_i || valid_q[Reduced]),
      .write_addr_i(wipe_i ? wipe_index_i : product_q[Reduced].index),
      .write_data_i(residue),
      .read_i      (enable_q),
      .read_addr_i (product_q[Twisted-3].index),
      .read_data_o (stored)
  );

  // (a0 + a1 X)(b0 + b1 X) modulo X^2 - gamma. A quad's two pairs have opposite gammas.
  for (genvar p = 0; p < 2; p++) begin : gen_pair
    factor_t gammas[64];
    factor_t gamma_q;
    coef_t b0, b1, b0_q, b1_gamma;
    logic signed [12:0] a0, a1_q;
    sum_t half_q[2], sum_q[2];

    for (genvar n = 0; n < 64; n++) begin : gen_gamma
      localparam factor_t Gamma = factor(p == 0 ? twiddle(7'(64 + n)) : Q - twiddle(7'(64 + n)));
      assign gammas[n] = Gamma;
    end

    mlkem_multiply u_twist (
        .clk_i,
        .enable_i (enable_q),
        .value_i  (right_q[2*p+1]),
        .factor_i (gamma_q),
        .product_o(b1_gamma)
    );

    assign a0 = {1'b0, late_left[2*p]};
    assign b0 = late_right[2*p];
    assign b1 = late_right[2*p+1];

    always_ff @(posedge clk_i) begin
      if (enable_q) begin
        gamma_q <= gammas[product_q[Fetched].index];
        a1_q <= {1'b0, late_left[2*p+1]};
        b0_q <= b0;
        half_q[0] <= sum_t'(a0) * sum_t'(b0) + sum_t'(partial_q[2*p]);
        half_q[1] <= sum_t'(a0) * sum_t'(b1) + sum_t'(partial_q[2*p+1]);
        sum_q[0] <= sum_t'(a1_q) * sum_t'(b1_gamma) + half_q[0];
        sum_q[1] <= sum_t'(a1_q) * sum_t'(b0_q) + half_q[1];
      end
    end

    for (genvar c = 0; c < 2; c++) begin : gen_reduce
      mlkem_reduce u_reduce (
          .clk_i,
          .enable_i (enable_q),
          .sum_i    (sum_q[c]),
          .residue_o(residue[2*p+c])
      );
    end
  end

  residue_t [3:0] result;
  logic [$bits(poly_e)-1:0] result_poly;

  stream_slack #(
      .Width($bits(result) + $bits(poly_e))
  ) u_tail (
      .clk_i,
      .rst_ni    (!wipe_i),
      .room_o    (product_ready_o),
      .in_valid_i(enable_q && valid_q[Reduced] && product_q[Reduced].last),
      .in_data_i ({residue, product_q[Reduced].poly}),
      .out_valid_o,
      .out_ready_i,
      .out_data_o({result, result_poly})
  );

  assign out_poly_o = poly_e'(result_poly);
  for (genvar c = 0; c < 4; c++) begin : gen_widen
    assign out_quad_o[c] = coef_t'(result[c]);
  end

endmodule
