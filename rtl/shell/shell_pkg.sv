// SPDX-License-Identifier: Apache-2.0
// Types shared by the shell's modules.
package shell_pkg;

  // Buffers are aligned to a block, the longest burst of a Zynq-7000 HP port. A burst stays inside
  // one block, and so never crosses 4 KB.
  localparam int unsigned BlockWords = abi_pkg::BufferAlign / abi_pkg::WordBytes;
  localparam int unsigned LenBits = $clog2(BlockWords);
  localparam int unsigned AlignBits = $clog2(abi_pkg::BufferAlign);
  localparam int unsigned OffsetBits = $clog2(abi_pkg::MaxWords + 1);

  // Bursts in flight in each direction.
  localparam int unsigned MaxBursts = 8;

  // The most words that can arrive after a read is granted: full bursts, and one in a register.
  localparam int unsigned MaxInFlight = MaxBursts * BlockWords + 1;

  // Room for those, and as many again to feed a core while reads start up.
  localparam int unsigned FifoDepth = 2 * MaxBursts * BlockWords;

  typedef logic [63:0] word_t;
  typedef logic [OffsetBits-1:0] offset_t;  // in words, from the start of a buffer
  typedef logic [LenBits-1:0] len_t;  // words, less one
  typedef logic [$clog2(FifoDepth):0] level_t;  // words in a FIFO
  typedef logic [abi_pkg::AddressBits-1:AlignBits] base_t;  // a buffer's address

  typedef struct packed {
    logic    in_key;  // in the key buffer, not the batch's own
    offset_t offset;
    len_t    len;
  } burst_t;

  typedef struct packed {
    logic    in_key;  // only ever a job's second input
    logic    used;    // false for an empty segment
    offset_t first;
    offset_t last;
  } segment_t;

  // A checked descriptor. Unless `status` is ok, only `slot` and `tag` mean anything.
  typedef struct packed {
    logic [7:0]  status;
    offset_t     slot;       // of its completion
    logic [31:0] tag;
    logic [7:0]  op;
    logic [7:0]  variant;
    logic        sum_input;
    offset_t     in_words;
    offset_t     out_words;
    segment_t    in0;
    segment_t    in1;
    segment_t    out;
  } job_t;

  // The state machines, here so that the properties in rtl/formal can name their states.
  typedef enum logic [2:0] {
    BatchIdle,
    BatchRequest,
    BatchReceive,
    BatchCheck,
    BatchRun,
    BatchHalt,
    BatchScrub,
    BatchSettle
  } batch_state_e;

  typedef enum logic [2:0] {
    DispatchNext,
    DispatchRequest,
    DispatchReceive,
    DispatchCheck,
    DispatchOffer
  } dispatch_state_e;

  typedef enum logic [2:0] {
    LaneIdle,
    LaneOffer,    // prefetch the input, and wait for the core
    LaneRun,
    LaneDrain,    // let the job's bursts end
    LaneFlush,    // drop what a failed job left in the FIFOs
    LaneHeader,   // the completion's two words follow the output through its FIFO
    LaneTrailer,
    LaneReport
  } lane_state_e;

  function automatic logic is_base(logic [63:0] address);
    return address == 64'({address[abi_pkg::AddressBits-1:AlignBits], AlignBits'(0)});
  endfunction

  function automatic logic is_size(logic [31:0] words);
    return words >> OffsetBits == '0;
  endfunction

endpackage
