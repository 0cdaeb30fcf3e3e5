// SPDX-License-Identifier: Apache-2.0
// The decoder's program, for either decoder. docs/mceliece-core.md derives it.
//
// Polynomials lie highest coefficient first, in vectors and on the tape. The series of a polynomial
// A is the run of coefficients of A / g in powers of 1 / x. Vectors and tape start at zero.
module mceliece_program
  import mceliece_abi_pkg::*;
  import mceliece_decoder_pkg::*;
#(
    parameter int unsigned T       = 119,  // 3 to 128
    parameter int unsigned Decoder = 0,
    parameter bit          Search  = 1'b0  // the program also finds the roots
) (
    input  logic [5:0]   address_i,
    output instruction_t instruction_o  // all zeros past the end
);

  localparam bit Patterson = Decoder == mceliece_pkg::Patterson;
  localparam bit Ibm = !Patterson;
  localparam int unsigned Half = T / 2;

  /* verilator lint_off UNUSEDSIGNAL */  // the numbers are cut to their fields
  function automatic cursor_t at(int unsigned base, stride_e stride = Up);
    return {address_t'(base), stride};
  endfunction

  function automatic instruction_t op(
      bit only = 1, source_e source = NoSource, when_e when = Always, cursor_t read = '0,
      bit add = 0, window_e window = Keep, bit feedback = 0, vector_e a = Even,
      factor_e a_factor = Zero, vector_e b = NoVector, factor_e b_factor = Zero,
      result_e result = Plain, vector_e target = NoVector, bit narrow = 0, sink_e sink = NoSink,
      cursor_t store = '0, bit start = 0, fill_e fill = NoFill, int unsigned rounds = 0,
      int unsigned back = 0, bit blocks = 0, int unsigned pause = 0, stage_e stage = StageLoad);
    return {
      {only, source, when, read, add, window, feedback, a, a_factor, b, b_factor, result, target},
      {narrow, sink, store, start, fill, 9'(rounds), 2'(back), blocks, 2'(pause), stage}
    };
  endfunction
  /* verilator lint_on UNUSEDSIGNAL */

  // The tape. The power sums start at 0, and regions overlap where their uses do not.
  localparam int unsigned ProductAt = T;  // 2t coefficients of s * g
  localparam int unsigned SeriesAt = T;  // t + t/2 terms of the series of R
  localparam int unsigned SyndromeAt = 2 * T;  // s
  localparam int unsigned GammaAt = 3 * T - 2;
  localparam int unsigned GoppaAt = 3 * T - 1;  // g, lowest first; g_0 is not needed
  localparam int unsigned LocatorAt = 3 * T - 1;

  // Of a polynomial of degree t, the rounds that meet its odd powers.
  localparam when_e OddPowers = T % 2 == 1 ? EvenRounds : OddRounds;

  // Each lane takes a column's weight w and point x, and adds w * x^j to sum j.
  localparam instruction_t [3:1] PowerSums = {
    op(.fill(Columns), .narrow(1), .stage(StageSyndrome)),
    op(.result(Weights), .a_factor(Window), .target(Even), .narrow(1), .fill(Columns),
       .source(Tape), .read(at(0)), .add(1), .sink(Store), .store(at(0))),
    op(.a(Even), .a_factor(Held), .target(Even), .narrow(1),
       .source(Tape), .read(at(1)), .add(1), .sink(Store), .store(at(1)),
       .rounds((Patterson ? T : 2 * T) - 1), .blocks(1))
  };

  function automatic instruction_t [2:1] load_goppa(bit only);
    vector_e tail = Patterson ? GoppaTail : Goppa;
    sink_e   sink = Patterson ? Store : NoSink;
    return {
      op(only, .source(Key), .a(tail), .a_factor(One), .result(Shifted), .target(tail),
         .add(1), .sink(sink), .store(at(GoppaAt)), .rounds(T)),
      op(only, .source(Unit), .a(tail), .a_factor(One), .result(Shifted), .target(Goppa),
         .add(1), .sink(sink), .store(at(GoppaAt + T)), .rounds(1))
    };
  endfunction

  // Pushes a run from the tape into an empty window, and stores its convolution with a vector.
  function automatic instruction_t convolve(bit only, vector_e a, cursor_t read, cursor_t store,
                                            int unsigned rounds);
    return op(only, .source(Tape), .read(read), .window(Restart), .a(a), .a_factor(Window),
              .sink(Store), .store(store), .rounds(rounds));
  endfunction

  function automatic instruction_t update_earlier(bit only, vector_e previous);
    return op(only, .a(previous), .a_factor(Swap), .b(Earlier), .b_factor(Stay),
              .result(Shifted), .target(Earlier));
  endfunction

  // Inversionless Berlekamp-Massey, on terms from the tape or, if `divide`, on the series of the
  // polynomial whose squared coefficients are there. Each step updates Earlier for the step before
  // while it waits for its own discrepancy.
  function automatic instruction_t [6:1] berlekamp_massey(bit only, cursor_t read, bit divide,
                                                          int unsigned steps);
    return {
      op(only, .source(Unit), .result(Shifted), .target(Even), .stage(StageDecode)),
      op(only, .source(Unit), .result(Shifted), .target(Earlier), .start(1)),
      op(only, .source(divide ? TapeRoot : Tape), .when(divide ? FirstT : Always), .read(read),
         .window(Restart), .feedback(divide), .a(Now), .a_factor(Window), .sink(Discrepancy)),
      op(only && divide, .a(GoppaTail), .a_factor(Window), .sink(Feedback)),
      update_earlier(only, Next),
      op(only, .a(Now), .a_factor(Gamma), .b(Earlier), .b_factor(Delta), .target(Next),
         .rounds(steps), .back(divide ? 3 : 2))
    };
  endfunction

  // The locator is the connection polynomial, reversed. A 1 moving up the window reads it out.
  localparam instruction_t [7:1] IbmDecoder = {
    berlekamp_massey(Ibm, at(0), 0, 2 * T),
    op(Ibm, .source(Unit), .when(FirstRound), .window(Restart), .a(Even), .a_factor(Window),
       .sink(Locator), .store(at(LocatorAt)), .rounds(T + 1), .stage(StageRoots))
  };

  // Where the key equation leaves b.
  localparam vector_e Solution = T % 2 == 1 ? Even : Earlier;

  localparam instruction_t [27:1] PattersonDecoder = {
    load_goppa(Patterson),
    // The syndrome polynomial s, from the power sums.
    convolve(Patterson, Goppa, at(0), at(SyndromeAt), T),
    // R = sqrt(1 / s + x) = N / D, where D^2 and N^2 are the derivatives of s g and (1 + x s) g.
    // The coefficients of those two alternate on the tape.
    op(Patterson, .narrow(1), .stage(StageDecode)),
    convolve(Patterson, Goppa, at(SyndromeAt), at(ProductAt), T),
    op(Patterson, .source(Tape), .when(OddPowers), .read(at(GoppaAt + T, Down)), .add(1),
       .window(Push), .a(Goppa), .a_factor(Window), .sink(Store), .store(at(ProductAt + T)),
       .rounds(T)),
    // This leaves gamma / D in Earlier.
    berlekamp_massey(Patterson, at(ProductAt, UpByTwo), 1, 2 * T),
    // The series of N, and from its term t on, that of gamma R.
    op(Patterson, .source(TapeRoot), .read(at(ProductAt + 1, UpByTwo)), .window(Restart),
       .feedback(1), .a(GoppaTail), .a_factor(Window), .sink(Feedback), .pause(3), .rounds(T)),
    op(Patterson, .window(Push), .feedback(1), .a(GoppaTail), .a_factor(Window), .sink(Feedback)),
    op(Patterson, .a(Earlier), .a_factor(Window), .sink(Store), .store(at(SeriesAt)), .pause(2),
       .rounds(T + Half), .back(1)),
    op(Patterson, .source(Scale), .add(1), .narrow(1), .sink(Store), .store(at(GammaAt))),
    // The key equation a = b R. For even t, b is the polynomial that the last change of length
    // replaced, even if that change came in the very last step.
    berlekamp_massey(Patterson, at(SeriesAt), 0, T - 1),
    update_earlier(Patterson && T % 2 == 0, Even),
    // The series of gamma a, which is zero before these terms, and then gamma a and gamma b.
    op(Patterson, .source(Tape), .read(at(SeriesAt + T - 1)), .window(Push), .a(Solution),
       .a_factor(Window), .sink(Store), .store(at(SeriesAt)), .rounds(Half + 1)),
    convolve(Patterson, Goppa, at(SeriesAt), at(LocatorAt + T % 2, UpByTwo), Half + 1),
    op(Patterson, .source(Tape), .when(FirstRound), .read(at(GammaAt)), .window(Restart),
       .a(Solution), .a_factor(Window), .sink(Store), .store(at(LocatorAt + T % 2 - 1, UpByTwo)),
       .rounds(Half + 1)),
    // The locator is a^2 + x b^2.
    op(Patterson, .source(TapeSquare), .read(at(LocatorAt)), .add(1), .narrow(1),
       .sink(Locator), .store(at(LocatorAt)), .rounds(T + 1), .stage(StageRoots))
  };

  // Each lane takes a point, and evaluates the locator there by Horner's rule.
  localparam instruction_t [3:1] RootSearch = {
    op(Search, .fill(Points), .narrow(1)),
    op(Search, .result(Weights), .a_factor(Window), .target(Even), .narrow(1), .fill(Points)),
    op(Search, .source(Tape), .read(at(LocatorAt)), .a(Even), .a_factor(Held), .result(Horner),
       .target(Even), .narrow(1), .sink(Roots), .rounds(T + 1), .blocks(1))
  };

  // The t single-size power sums, and where s goes beside them. They are the square roots of
  // every other double-size sum.
  localparam cursor_t SumsAt = at(0, Patterson ? Up : UpByTwo);
  localparam cursor_t BesideSums = Patterson ? at(T) : at(1, UpByTwo);

  // The roots of the locator L have the syndrome s if and only if L s + W g + L' = 0, where W comes
  // from L and the power sums as s does from g. The upper t coefficients cancel by construction.
  localparam instruction_t [10:1] SyndromeCheck = {
    load_goppa(Ibm),
    op(.target(Earlier)),
    op(.source(Tape), .read(at(LocatorAt + T, Down)), .a(Earlier), .a_factor(One),
       .result(Shifted), .target(Earlier), .rounds(T + 1)),
    op(.source(Patterson ? Tape : TapeRoot), .read(SumsAt), .window(Restart), .a(Goppa),
       .a_factor(Window), .sink(Store), .store(BesideSums)),
    op(.a(Earlier), .a_factor(Window), .sink(Store), .store(SumsAt), .rounds(T), .back(1)),
    op(.source(Tape), .read(BesideSums), .window(Restart), .narrow(1), .rounds(T)),
    op(.source(Tape), .when(OddPowers), .read(at(LocatorAt)), .add(1), .window(Push),
       .a(Earlier), .a_factor(Window), .sink(Store), .store(at(LocatorAt)), .rounds(T)),
    op(.source(Tape), .read(SumsAt), .window(Restart), .narrow(1), .rounds(T)),
    op(.source(Tape), .read(at(LocatorAt)), .add(1), .window(Push), .a(Goppa), .a_factor(Window),
       .sink(Check), .rounds(T))
  };

  localparam Listing = {PowerSums, IbmDecoder, PattersonDecoder, RootSearch, SyndromeCheck};

  // The instructions that are present.
  function automatic instruction_t [63:0] assemble();
    instruction_t [63:0] rom = '0;
    int length = 0;
    for (int i = $bits(Listing) / $bits(instruction_t) - 1; i >= 0; i--) begin
      instruction_t instruction = Listing[i*$bits(instruction_t)+:$bits(instruction_t)];
      if (instruction.present) begin
        rom[length] = instruction;
        length++;
      end
    end
    return rom;
  endfunction

  localparam instruction_t [63:0] Program = assemble();

  assign instruction_o = Program[address_i];

endmodule
