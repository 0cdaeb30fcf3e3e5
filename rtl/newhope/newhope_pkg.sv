// SPDX-License-Identifier: Apache-2.0
// NewHope's constants and the types that the core's parts share.
package newhope_pkg;

  localparam int Q = 12289;
  localparam int unsigned N = 1024;
  localparam int Psi = 7;  // a root of X^N + 1

  // Lengths in 64-bit words.
  localparam int unsigned SymbolWords = 4;
  localparam int unsigned PolyWords = 224;
  localparam int unsigned HintWords = 32;

  typedef logic signed [15:0] coef_t;  // any residue, at most 24627 in size
  typedef logic signed [14:0] factor_t;
  typedef logic [13:0] residue_t;  // in [0, Q)
  typedef logic signed [5:0] noise_t;
  typedef logic [1:0] hint_t;

  // Four coefficients: neighbours on the way out, and those of one key bit in reconciliation.
  typedef coef_t [3:0] quad_t;

  localparam int unsigned ButterflyCycles = 7;
  // From a step of the sequencer to the write of its results: the read, the operands, a butterfly.
  localparam int unsigned StepCycles = 2 + ButterflyCycles;
  localparam int unsigned DivideCycles = 5;
  localparam int unsigned DistanceCycles = 3;

  // Which job is running, if any.
  typedef struct packed {
    logic keygen;
    logic encap;
    logic decap;
  } job_t;

  // Which part takes a word of input, if any.
  typedef struct packed {
    logic hash;
    logic coins;
    logic values;
    logic hints;
  } route_t;

  function automatic int power(int base, int unsigned exponent);
    int result = 1;
    for (int i = 13; i >= 0; i--) result = result * result % Q * (exponent[i] ? base : 1) % Q;
    return result;
  endfunction

  // The residue of a fraction that is nearest zero.
  function automatic int fraction(int numerator, int denominator);
    return (numerator * power(denominator, Q - 2) % Q + Q + Q / 2) % Q - Q / 2;
  endfunction

endpackage
