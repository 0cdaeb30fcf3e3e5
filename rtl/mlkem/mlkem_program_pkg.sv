// SPDX-License-Identifier: Apache-2.0
// The core's program: FIPS 203's algorithms 16 to 18 as a list of moves of byte strings. Hashing
// and arithmetic follow from the words that reach them, and overlap with the moves after.
package mlkem_program_pkg;
  import mlkem_abi_pkg::*;
  import mlkem_pkg::*;

  typedef enum logic [2:0] {
    Stop,
    FromInput,
    FromStore,
    FromDigest,
    FromEncoder,
    FromSuffix    // the last word of a hashed message; the sequencer adds it
  } source_e;

  typedef enum logic [1:0] {
    Seed,    // 32 bytes
    PartU,   // the two parts of a ciphertext
    PartV,
    Vector   // s or t
  } length_e;

  typedef enum logic [3:0] {
    NoHash,
    HashSeed,     // G(d || k)
    HashMessage,  // G(m || h)
    HashKey,      // H
    HashReject,   // J
    HashSecret,   // the PRF k times, for s, e or y
    HashErrorU,   // the PRF k times, for e1
    HashErrorV,   // the PRF once, for e2
    HashMatrix    // the XOF until the matrix is whole
  } hash_e;

  // Places in the store, as word addresses. Each is aligned past its length.
  typedef logic [7:0] place_t;
  localparam place_t AtU = 8'd0, AtV = 8'd192, AtRho = 8'd224, AtSigma = 8'd228;
  localparam place_t AtZ = 8'd232, AtHash = 8'd236, AtKey = 8'd240;

  // What becomes of each word.
  typedef struct packed {
    logic store;    // written to the step's place
    logic decode;
    logic emit;     // to the job's output
    logic close;    // the step ends its hashed message
    logic compare;  // with the place: does the ciphertext differ?
    logic verify;   // with the place: is the key's hash wrong?
    logic choose;   // replaced by the place's word, unless the ciphertext differed
  } uses_t;
  localparam uses_t Store = 7'h40, Decode = 7'h20, Emit = 7'h10, Close = 7'h08;
  localparam uses_t Compare = 7'h04, Verify = 7'h02, Choose = 7'h01;

  typedef struct packed {
    stage_e  stage;
    source_e source;
    length_e length;
    uses_t   uses;
    place_t  place;
    hash_e   hash;
  } step_t;

  // One word of a step, as the sequencer hands it to the mover.
  typedef struct packed {
    source_e source;
    uses_t uses;
    place_t address;
    poly_e poly;
    logic hash;
    keccak_pkg::function_e hash_function;
    logic [15:0] suffix;
    logic [1:0] suffix_bytes;
    logic [7:0] hash_words;
    hash_tag_t hash_tag;
  } move_t;

  // The operations that take a step: keygen, keygen giving dk, encap, decap, and decap from a seed.
  typedef logic [7:0] ops_t;
  localparam ops_t K = 8'd1 << OpKeygen, X = 8'd1 << OpKeygenExpanded, E = 8'd1 << OpEncap;
  localparam ops_t D = 8'd1 << OpDecap, S = 8'd1 << OpDecapSeed;

  typedef struct packed {
    ops_t  ops;
    step_t step;
  } line_t;

  function automatic line_t line(ops_t ops, stage_e stage, source_e source, length_e length,
                                 uses_t uses, place_t place = AtU, hash_e hash = NoHash);
    return '{ops, '{stage, source, length, uses, place, hash}};
  endfunction

  // verilog_format: off
  localparam int Lines = 47;
  localparam line_t Listing[Lines] = '{
    // The ciphertext comes first, so that u is transformed while the key arrives.
    line(D,     StageLoad,      FromInput,   PartU,  Store | Decode, AtU),
    line(S,     StageLoad,      FromInput,   PartU,  Store,          AtU),
    line(D|S,   StageLoad,      FromInput,   PartV,  Store,          AtV),

    // K-PKE.KeyGen: (rho, sigma) = G(d || k), then s, e and the matrix.
    line(K|X|S, StageDerive,    FromInput,   Seed,   Close,          AtU,     HashSeed),
    line(K|X|S, StageDerive,    FromInput,   Seed,   Store,          AtZ),
    line(K|X|S, StageDerive,    FromDigest,  Seed,   Store,          AtRho),
    line(K|X|S, StageDerive,    FromDigest,  Seed,   Store,          AtSigma),
    line(K|X|S, StageNoise,     FromStore,   Seed,   Close,          AtSigma, HashSecret),
    line(K|X|S, StageNoise,     FromStore,   Seed,   Close,          AtSigma, HashSecret),
    line(K|X|S, StageMatrix,    FromStore,   Seed,   Close,          AtRho,   HashMatrix),

    // Keygen gives t || rho, or s || t || rho || H(t || rho) || z.
    line(K,     StageFinish,    FromEncoder, Vector, Emit),
    line(K,     StageFinish,    FromStore,   Seed,   Emit,           AtRho),
    line(X,     StageFinish,    FromEncoder, Vector, Emit),
    line(X,     StageFinish,    FromEncoder, Vector, Emit,           AtU,     HashKey),
    line(X,     StageFinish,    FromStore,   Seed,   Emit | Close,   AtRho,   HashKey),
    line(X,     StageFinish,    FromDigest,  Seed,   Emit),
    line(X,     StageFinish,    FromStore,   Seed,   Emit,           AtZ),

    // The others take in a key: the one just generated, or the caller's.
    line(S,     StageLoad,      FromEncoder, Vector, Decode),
    line(S,     StageLoad,      FromEncoder, Vector, Decode,         AtU,     HashKey),
    line(S,     StageLoad,      FromStore,   Seed,   Close,          AtRho,   HashKey),
    line(S,     StageLoad,      FromStore,   PartU,  Decode,         AtU),
    line(D,     StageLoad,      FromInput,   Vector, Decode),
    line(E|D,   StageLoad,      FromInput,   Vector, Decode,         AtU,     HashKey),
    line(E|D,   StageLoad,      FromInput,   Seed,   Store | Close,  AtRho,   HashKey),
    line(D|S,   StageLoad,      FromStore,   PartV,  Decode,         AtV),
    line(E|D|S, StageLoad,      FromDigest,  Seed,   Store,          AtHash),
    line(D,     StageLoad,      FromInput,   Seed,   Verify,         AtHash),
    line(D,     StageLoad,      FromInput,   Seed,   Store,          AtZ),

    // (K, r) = G(m || h), with m given or decrypted.
    line(E,     StageDerive,    FromInput,   Seed,   Decode,         AtU,     HashMessage),
    line(D|S,   StageDecrypt,   FromEncoder, Seed,   Decode,         AtU,     HashMessage),
    line(E|D|S, StageDerive,    FromStore,   Seed,   Close,          AtHash,  HashMessage),
    line(E|D|S, StageDerive,    FromDigest,  Seed,   Store,          AtKey),
    line(E|D|S, StageDerive,    FromDigest,  Seed,   Store,          AtSigma),

    // K-PKE.Encrypt, with the noise in the order of its use. The matrix of a seed is there already.
    line(E|D|S, StageNoise,     FromStore,   Seed,   Close,          AtSigma, HashSecret),
    line(E|D|S, StageNoise,     FromStore,   Seed,   Close,          AtSigma, HashErrorV),
    line(E|D|S, StageNoise,     FromStore,   Seed,   Close,          AtSigma, HashErrorU),
    line(E|D,   StageMatrix,    FromStore,   Seed,   Close,          AtRho,   HashMatrix),

    // Encap gives u || v || K; v is computed first.
    line(E,     StageFinish,    FromEncoder, PartV,  Store,          AtV),
    line(E,     StageFinish,    FromEncoder, PartU,  Emit),
    line(E,     StageFinish,    FromStore,   PartV,  Emit,           AtV),
    line(E,     StageFinish,    FromStore,   Seed,   Emit,           AtKey),

    // Decap gives K, or J(z || c) if encrypting again gave another ciphertext.
    line(D|S,   StageRejectKey, FromStore,   Seed,   '0,             AtZ,     HashReject),
    line(D|S,   StageRejectKey, FromStore,   PartU,  '0,             AtU,     HashReject),
    line(D|S,   StageRejectKey, FromStore,   PartV,  Close,          AtV,     HashReject),
    line(D|S,   StageFinish,    FromEncoder, PartV,  Compare,        AtV),
    line(D|S,   StageFinish,    FromEncoder, PartU,  Compare,        AtU),
    line(D|S,   StageFinish,    FromDigest,  Seed,   Choose | Emit,  AtKey)
  };
  // verilog_format: on

  localparam step_t Stopped = '{StageFinish, Stop, Seed, '0, AtU, NoHash};
  typedef step_t [31:0] program_t;

  // One operation's steps, in order. None has more than 31.
  function automatic program_t program_of(logic [2:0] op);
    program_t steps = {32{Stopped}};
    line_t next;
    int count = 0;
    for (int i = 0; i < Lines; i++) begin
      next = Listing[i];
      if (next.ops[op]) begin
        steps[count] = next.step;
        count++;
      end
    end
    return steps;
  endfunction

  function automatic logic [7:0] words_in(length_e length, rank_t rank);
    unique case (length)
      PartU:   return rank == 3'd2 ? 8'd80 : rank == 3'd3 ? 8'd120 : 8'd176;  // 4 du k
      PartV:   return {2'b0, field_bits(PolyV, rank), 2'b0};
      Vector:  return rank == 3'd2 ? 8'd96 : rank == 3'd3 ? 8'd144 : 8'd192;  // 48 k
      default: return 8'd4;
    endcase
  endfunction

  // The words that a program reads, or writes.
  function automatic int job_words(program_t steps, rank_t rank, logic written);
    int total = 0;
    for (int n = 0; n < 32; n++) begin
      if (written ? steps[n].uses.emit : steps[n].source == FromInput) begin
        total += int'(words_in(steps[n].length, rank));
      end
    end
    return total;
  endfunction

endpackage
