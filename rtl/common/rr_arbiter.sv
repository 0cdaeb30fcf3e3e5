// SPDX-License-Identifier: Apache-2.0
// Round-robin choice among requests: the first one after the last that was taken. The choice is
// combinational, so a request may be withdrawn at any time.
module rr_arbiter #(
    parameter int unsigned Count = 4,
    localparam int unsigned IndexBits = Count > 1 ? $clog2(Count) : 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic [    Count-1:0] request_i,
    output logic [IndexBits-1:0] index_o,    // meaningful if there is a request
    input  logic                 take_i
);

  logic [Count-1:0] later_q;  // the positions after the last choice
  logic [Count-1:0] candidates;

  always_comb begin
    candidates = |(request_i & later_q) ? request_i & later_q : request_i;
    index_o = '0;
    for (int i = int'(Count) - 1; i >= 0; i--) if (candidates[i]) index_o = IndexBits'(i);
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) later_q <= '1;
    else if (take_i) later_q <= ~Count'(1) << index_o;
  end

endmodule
