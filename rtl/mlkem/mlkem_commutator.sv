// SPDX-License-Identifier: Apache-2.0
// Brings together the coefficients that the next layer of butterflies pairs.
//
// It exchanges the upper half of quad i with the lower half of quad i + D, for each i whose bit D
// is clear, and so delays the stream by D + 1 cycles. D = 0 exchanges nothing. A polynomial's quads
// come in consecutive enabled cycles; gaps between polynomials are free.
module mlkem_commutator
  import mlkem_pkg::*;
#(
    parameter int unsigned ForwardDistance = 32,  // D in each direction: 0 or a power of two to 32
    parameter int unsigned InverseDistance = 0
) (
    input logic       clk_i,
    input logic       clear_i,
    input logic       enable_i,
    input logic       inverse_i,
    input logic [4:0] time_i,     // counts enabled cycles

    input logic  first_i,  // a polynomial starts
    input quad_t quad_i,
    input poly_e poly_i,   // read D cycles after first_i

    output logic   valid_o,
    output index_t index_o,
    output quad_t  quad_o,
    output poly_e  poly_o    // steady until the next polynomial starts
);

  typedef coef_t [1:0] half_t;

  // Rings in LUT RAM: smaller than shift registers, and their length is free to change.
  (* ram_style = "distributed" *) logic [$bits(half_t)-1:0] upper_q[32], lower_q[32];
  half_t late_upper, late_lower;
  index_t distance, index_q;
  logic exchange, start;

  assign distance = inverse_i ? index_t'(InverseDistance) : index_t'(ForwardDistance);
  assign late_upper = upper_q[time_i-distance[4:0]];
  assign late_lower = lower_q[time_i-distance[4:0]];
  assign exchange = (index_q & distance) != '0;
  assign start = distance == '0 ? first_i : index_q == distance;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      upper_q[time_i] <= quad_i[3:2];
      lower_q[time_i] <= exchange ? late_upper : quad_i[1:0];
      quad_o <= distance == '0 ? quad_i : {exchange ? quad_i[1:0] : late_upper, late_lower};
    end
  end

  always_ff @(posedge clk_i) begin
    if (clear_i) begin
      index_q <= '0;
      valid_o <= 1'b0;
      index_o <= '0;
      poly_o  <= PolyKey;
    end else if (enable_i) begin
      if (first_i || index_q != '0) index_q <= index_q + 1'b1;
      if (valid_o) index_o <= index_o + 1'b1;
      valid_o <= start || (valid_o && index_o != '1);
      if (start) poly_o <= poly_i;
    end
  end

endmodule
