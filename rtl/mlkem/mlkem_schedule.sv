// SPDX-License-Identifier: Apache-2.0
// Lists the products that a job needs, and releases each once both of its factors are in RAM.
//
//   s[i]    = 1 * s[i]                         only to encode it
//   t[i]    = sum of A[i][j] * s[j], + 1 * e[i]
//   message = sum of s[j] * u[j]
//   v       = sum of t[j] * y[j]               before u, as it need not wait for the matrix
//   u[i]    = sum of A[j][i] * y[j]
//
// The vector RAM receives s, e, u and y in that order, and the key RAM s and t, each as far as the
// job has them. Both number their polynomials from 0 as they arrive.
module mlkem_schedule
  import mlkem_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,

    input logic  start_i,
    input work_t work_i,   // these two are steady from start_i on
    input rank_t rank_i,

    input logic [ 4:0] vector_count_i,
    input logic [ 4:0] key_count_i,
    input logic [15:0] matrix_ready_i,  // by entry

    output logic           valid_o,
    input  logic           ready_i,
    output product_t       product_o,
    output logic     [2:0] vector_slot_o,
    output logic     [2:0] key_slot_o,
    output entry_t         entry_o
);

  typedef enum logic [2:0] {
    Idle,
    SumSecret,
    SumPublic,
    SumMessage,
    SumV,
    SumU
  } phase_e;

  phase_e phase_q, phase_d;
  logic [1:0] row_q;
  logic [2:0] column_q;
  index_t step_q;
  logic [3:0] vector_base_q, vector_number;
  logic [2:0] key_number_q;
  logic last_row;

  always_comb begin
    product_o.operand = OperandMatrix;
    product_o.poly = PolyKey;
    product_o.first = column_q == '0;
    product_o.last = column_q == rank_i - 1'b1;
    vector_number = vector_base_q + 4'(column_q);
    last_row = 3'(row_q) == rank_i - 1'b1;
    entry_o = '{row: row_q, column: column_q[1:0]};
    phase_d = Idle;

    unique case (phase_q)
      SumSecret: begin
        product_o.operand = OperandOne;
        product_o.last = 1'b1;
        vector_number = 4'(row_q);
        phase_d = SumPublic;
      end
      SumPublic: begin
        product_o.last = column_q == rank_i;
        if (product_o.last) begin
          product_o.operand = OperandOne;
          vector_number = 4'(rank_i) + 4'(row_q);
        end
        if (work_i.decrypt) phase_d = SumMessage;
      end
      SumMessage, SumV: begin
        product_o.operand = OperandKey;
        product_o.poly = phase_q == SumV ? PolyV : PolyMessage;
        last_row = 1'b1;
        phase_d = phase_q == SumV ? SumU : SumV;
      end
      SumU: begin
        product_o.poly = PolyU;
        // The matrix is stored as its first user wants it: transposed, unless that was keygen.
        if (work_i.generate_key) entry_o = '{row: column_q[1:0], column: row_q};
      end
      default: begin
        product_o.operand = OperandOne;
        if (work_i.generate_key) phase_d = work_i.encode_secret ? SumSecret : SumPublic;
        else phase_d = work_i.decrypt ? SumMessage : SumV;
      end
    endcase

    // Keys go straight to the encoder; the rest go to the inverse NTT.
    product_o.index = product_o.poly == PolyKey ? step_q : shuffled(step_q);
  end

  assign vector_slot_o = vector_number[2:0];
  assign key_slot_o = key_number_q;
  assign valid_o = phase_q != Idle && vector_count_i > 5'(vector_number) &&
      (product_o.operand != OperandKey || key_count_i > 5'(key_number_q)) &&
      (product_o.operand != OperandMatrix || matrix_ready_i[entry_o]);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      phase_q <= Idle;
      row_q <= '0;
      column_q <= '0;
      step_q <= '0;
      vector_base_q <= '0;
      key_number_q <= '0;
    end else if (start_i) begin
      phase_q <= phase_d;
    end else if (valid_o && ready_i) begin
      step_q <= step_q + 1'b1;
      if (step_q == '1) begin
        column_q <= product_o.last ? '0 : column_q + 1'b1;
        if (product_o.operand == OperandKey) key_number_q <= key_number_q + 1'b1;
        if (product_o.last) row_q <= last_row ? '0 : row_q + 1'b1;
        if (product_o.last && last_row) begin
          phase_q <= phase_d;
          if (phase_q == SumPublic) vector_base_q <= {rank_i, 1'b0};
          if (phase_q == SumMessage) vector_base_q <= vector_base_q + 4'(rank_i);
        end
      end
    end
  end

endmodule
