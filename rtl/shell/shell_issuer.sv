// SPDX-License-Identifier: Apache-2.0
// One AXI address channel, shared by several sources. It takes their bursts in turn, adds the
// buffer's address, and remembers whose each is until it ends. There is one ID, so bursts end in
// order. A burst goes out every third cycle at most.
module shell_issuer
  import shell_pkg::*;
#(
    parameter  int unsigned Sources    = 2,
    localparam int unsigned SourceBits = Sources > 1 ? $clog2(Sources) : 1
) (
    input logic clk_i,
    input logic rst_ni,

    input logic  enable_i,   // to take new bursts
    input base_t base_i,     // both are stable while any burst is open
    input base_t key_base_i,

    input  logic [Sources-1:0] request_i,  // may be withdrawn
    input  burst_t             burst_i  [Sources],
    output logic [Sources-1:0] grant_o,

    // High in the cycle after a grant. The other two hold until the next.
    output logic                  granted_o,
    output logic [SourceBits-1:0] granted_source_o,
    output len_t                  granted_len_o,

    output logic        valid_o,
    input  logic        ready_i,
    output logic [63:0] addr_o,
    output logic [ 7:0] len_o,

    output logic [Sources-1:0] open_o,    // sources with a burst granted and not ended
    output logic [Sources-1:0] oldest_o,  // the owner of the oldest, if there is one
    input  logic               end_i      // ends the oldest
);

  // A circular queue with a bit for each place, and one-hot pointers.
  logic [MaxBursts-1:0] head_q, tail_q, used_q, owned_q[Sources];
  logic [SourceBits-1:0] choice;
  offset_t offset_q;
  base_t base;
  logic take, in_key_q;

  assign take = enable_i && |request_i && !granted_o && !valid_o && !(&used_q);
  assign grant_o = take ? Sources'(1) << choice : '0;
  assign base = in_key_q ? key_base_i : base_i;
  assign len_o = 8'(granted_len_o);

  rr_arbiter #(
      .Count(Sources)
  ) u_arbiter (
      .clk_i,
      .rst_ni,
      .request_i,
      .index_o(choice),
      .take_i (take)
  );

  always_comb begin
    for (int unsigned s = 0; s < Sources; s++) begin
      open_o[s]   = |owned_q[s];
      oldest_o[s] = |(owned_q[s] & head_q);
    end
  end

  always_ff @(posedge clk_i) begin
    if (take) begin
      granted_source_o <= choice;
      granted_len_o <= burst_i[choice].len;
      in_key_q <= burst_i[choice].in_key;
      offset_q <= burst_i[choice].offset;
    end
    if (granted_o) addr_o <= 64'({base, AlignBits'(0)}) + 64'({offset_q, 3'b000});

    if (!rst_ni) begin
      granted_o <= 1'b0;
      valid_o <= 1'b0;
      head_q <= MaxBursts'(1);
      tail_q <= MaxBursts'(1);
      used_q <= '0;
      for (int unsigned s = 0; s < Sources; s++) owned_q[s] <= '0;
    end else begin
      granted_o <= take;
      valid_o   <= granted_o || (valid_o && !ready_i);
      if (take) tail_q <= {tail_q[MaxBursts-2:0], tail_q[MaxBursts-1]};
      if (end_i) head_q <= {head_q[MaxBursts-2:0], head_q[MaxBursts-1]};
      if (take || end_i) begin
        used_q <= (used_q & ~(end_i ? head_q : '0)) | (take ? tail_q : '0);
        for (int unsigned s = 0; s < Sources; s++) begin
          owned_q[s] <= (owned_q[s] & ~(end_i ? head_q : '0)) | (grant_o[s] ? tail_q : '0);
        end
      end
    end
  end

endmodule
