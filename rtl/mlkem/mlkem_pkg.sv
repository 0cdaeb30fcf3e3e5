// SPDX-License-Identifier: Apache-2.0
// Types and constants of ML-KEM (FIPS 203) that the core's parts share.
//
// A polynomial moves as 64 quads, of four coefficients each. Between decoding and encoding a
// coefficient is any signed representative of its residue; each module states the bound it keeps.
package mlkem_pkg;

  localparam int Q = 3329;
  localparam int Zeta = 17;

  typedef logic [2:0] rank_t;  // k: 2, 3 or 4
  typedef logic [5:0] index_t;  // a quad's place in its polynomial

  typedef logic signed [14:0] coef_t;  // holds the 8 * 1664 that a forward NTT can reach
  typedef coef_t [3:0] quad_t;
  typedef logic [3:0][11:0] fields_t;  // as ByteDecode12 and SampleNTT leave them

  // What a polynomial is, which decides how it is encoded and where it goes.
  typedef enum logic [1:0] {
    PolyKey,      // of s or t, 12 bits a coefficient
    PolyU,        // du bits
    PolyV,        // dv bits
    PolyMessage   // 1 bit
  } poly_e;

  // The d of ByteEncode and ByteDecode, which is also the nibbles in a quad.
  function automatic logic [3:0] field_bits(poly_e poly, rank_t rank);
    unique case (poly)
      PolyKey: return 4'd12;
      PolyU:   return rank == 3'd4 ? 4'd11 : 4'd10;
      PolyV:   return rank == 3'd4 ? 4'd5 : 4'd4;
      default: return 4'd1;
    endcase
  endfunction

  // eta1 for s, e and y; eta2 for e1 and e2.
  function automatic logic [1:0] eta(logic secret, rank_t rank);
    return secret && rank == 3'd2 ? 2'd3 : 2'd2;
  endfunction

  // The NTT gives quad shuffled(i) at step i, and its inverse takes them in that order.
  function automatic index_t shuffled(index_t i);
    return {i[4:0], i[5]};
  endfunction

  // Zeta to the power BitRev7(i).
  function automatic int twiddle(logic [6:0] i);
    int power = 1, square = Zeta;
    for (int b = 6; b >= 0; b--) begin
      if (i[b]) power = power * square % Q;
      square = square * square % Q;
    end
    return power;
  endfunction

  // A constant w for mlkem_multiply: w / Q modulo 1, rounded to 26 bits.
  localparam int unsigned FactorBits = 26;
  localparam int unsigned MultiplyCycles = 3;
  typedef logic [FactorBits-1:0] factor_t;

  function automatic factor_t factor(int w);
    return factor_t'(((longint'(w) << FactorBits) + longint'(Q) / 2) / longint'(Q));
  endfunction

  // Where the output of a hash goes.
  typedef enum logic [1:0] {
    SinkDigest,  // back to the mover
    SinkMatrix,
    SinkSecret,  // noise for the NTT: s, e and y
    SinkError    // noise for the encoder: e1 and e2
  } sink_e;

  typedef struct packed {logic [1:0] row, column;} entry_t;  // of the matrix

  typedef struct packed {
    sink_e  sink;
    entry_t entry;
  } hash_tag_t;

  // The arithmetic that a job needs. One that only generates a key stops there; all others encrypt.
  typedef struct packed {
    logic generate_key;
    logic encode_secret;  // key generation also gives s, before t
    logic decrypt;
  } work_t;

  // One product of two polynomials; a run of them from `first` to `last` makes one sum.
  typedef enum logic [1:0] {
    OperandOne,
    OperandMatrix,
    OperandKey
  } operand_e;

  typedef struct packed {
    operand_e operand;  // the left factor; the right one is always from the vector RAM
    index_t index;
    logic first, last;
    poly_e poly;  // what the sum will become
  } product_t;

endpackage
