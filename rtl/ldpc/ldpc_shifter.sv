// SPDX-License-Identifier: Apache-2.0
// Picks `Width` bits at any offset below twice that, in a pipeline that settles two bits of the
// offset a layer: a layer is one six-input LUT and one flip-flop a bit.
//
// With `Dsp`, multipliers do the last two layers, since a product with 2^k is a shift by k. The
// result and the latency, shift_layers(Width), are the same.
module ldpc_shifter
  import ldpc_pkg::*;
#(
    parameter int unsigned Width = 128,
    parameter bit          Dsp   = 1'b0
) (
    input logic clk_i,
    input logic run_i,  // low holds the data
    input logic wipe_i,

    input  logic [    3*Width-2:0] data_i,
    input  logic [$clog2(Width):0] offset_i,  // a cycle before the data
    input  logic                   used_i,    // with it; low gives zeros
    output logic [      Width-1:0] data_o
);

  localparam int unsigned Layers = shift_layers(Width);
  localparam int unsigned LutLayers = Dsp ? Layers - 2 : Layers;

  for (genvar l = 0; l < LutLayers; l++) begin : gen_layer
    localparam int unsigned Left = 2 * (Layers - 1 - l);  // bits of the offset for later layers
    localparam int unsigned Stride = 1 << Left;
    localparam int unsigned Kept = Width + Stride - 1;

    logic [Kept+3*Stride-1:0] data;
    logic [Kept-1:0] data_q;
    logic [Left+2:0] control;  // a cycle early: the offset's unsettled bits, then `used_i`
    logic [Left:0] rest_q;
    logic [1:0] choice_q;

    if (l == 0 && $bits(data) == $bits(data_i)) begin : gen_first
      assign data = data_i;
      assign control = {offset_i, used_i};
    end else if (l == 0) begin : gen_first_of_one_bit
      assign data = $bits(data)'(data_i);
      assign control = $bits(control)'({offset_i, used_i});
    end else begin : gen_later
      assign data = gen_layer[l-1].data_q;
      assign control = gen_layer[l-1].rest_q;
    end

    // The choice is in Gray code. In binary, two bits' multiplexers would have a half in common,
    // and synthesis would share it at the price of a third LUT.
    always_ff @(posedge clk_i) begin
      if (wipe_i) {choice_q, rest_q} <= '0;
      else {choice_q, rest_q} <= {control[Left+2], ^control[Left+1+:2], control[Left:0]};

      if (Left == 0 && !rest_q[0]) begin
        data_q <= '0;
      end else if (run_i) begin
        if (choice_q[1]) begin
          if (choice_q[0]) data_q <= data[2*Stride+:Kept];
          else data_q <= data[3*Stride+:Kept];
        end else begin
          if (choice_q[0]) data_q <= data[Stride+:Kept];
          else data_q <= data[0+:Kept];
        end
      end
    end
  end

  if (Dsp) begin : gen_dsp
    localparam int unsigned Reach = 15;
    localparam int unsigned Slice = 24;  // the longest unsigned factor of a DSP48
    localparam int unsigned Slices = (Width + Reach + Slice - 1) / Slice;

    logic [4:0] control;
    logic [Slices*Slice-1:0] data;
    /* verilator lint_off UNUSEDSIGNAL */
    logic [Slices*Slice-1:0] product;
    /* verilator lint_on UNUSEDSIGNAL */
    logic [Reach:0] factor_q;

    assign control = gen_layer[LutLayers-1].rest_q;
    assign data = $bits(data)'(gen_layer[LutLayers-1].data_q);

    always_ff @(posedge clk_i) factor_q <= {control[0], Reach'(0)} >> control[4:1];

    for (genvar s = 0; s < Slices; s++) begin : gen_slice
      logic [Slice+Reach-1:0] product_q;
      always_ff @(posedge clk_i) begin
        if (run_i) product_q <= (Slice + Reach)'(data[s*Slice+:Slice]) * (Slice + Reach)'(factor_q);
      end
      // Neighbours' products overlap, but never both in ones.
      if (s == 0) begin : gen_lowest
        assign product[0+:Slice] = product_q[Slice-1:0];
      end else begin : gen_higher
        assign product[s*Slice+:Slice] = Slice'(product_q | gen_slice[s-1].product_q >> Slice);
      end
    end

    always_ff @(posedge clk_i) if (run_i) data_o <= product[Reach+:Width];
  end else begin : gen_luts
    assign data_o = gen_layer[Layers-1].data_q;
  end

endmodule
