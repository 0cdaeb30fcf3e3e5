// SPDX-License-Identifier: Apache-2.0
// What goes into a buffer comes out once, unchanged and in order. The solver picks one word to
// follow, with watch_i; since it may pick any, the properties hold for all.
module stream_order_props #(
    parameter int unsigned Width = 1,
    parameter int unsigned Capacity = 1
) (
    input logic clk_i,
    input logic rst_ni,
    input logic watch_i,

    input logic             in_valid,
    input logic             in_ready,
    input logic [Width-1:0] in_data,
    input logic             out_valid,
    input logic             out_ready,
    input logic [Width-1:0] out_data
);

  typedef logic [$clog2(Capacity + 2)-1:0] count_t;

  count_t held_q, ahead_q;
  logic [Width-1:0] watched_q;
  logic watching_q, push, pop;

  assign push = in_valid && in_ready;
  assign pop  = out_valid && out_ready;

  always_ff @(posedge clk_i) begin
    held_q <= rst_ni ? held_q + count_t'(push) - count_t'(pop) : '0;
    if (!watching_q) begin
      watching_q <= push && watch_i;
      watched_q <= in_data;
      ahead_q <= held_q - count_t'(pop);
    end else if (pop) begin
      watching_q <= ahead_q != '0;
      ahead_q <= ahead_q - 1'b1;
    end
    if (!rst_ni) watching_q <= 1'b0;
  end

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      no_overflow : assert (held_q <= count_t'(Capacity));
      no_underflow : assert (out_valid -> held_q != '0);
      order_kept : assert (out_valid && watching_q && ahead_q == '0 -> out_data == watched_q);
      takes_when_empty : assert (held_q == '0 -> in_ready);
      offers_promptly : assert ($past(rst_ni && held_q > count_t'(pop)) -> out_valid);
      output_holds :
      assert ($past(rst_ni && out_valid && !out_ready) -> out_valid && out_data == $past(out_data));

      fills : cover (held_q == count_t'(Capacity));
      streams : cover (push && pop && $past(rst_ni && push && pop));
      delivers : cover (pop && watching_q && ahead_q == '0 && watched_q != '0);
    end

endmodule
