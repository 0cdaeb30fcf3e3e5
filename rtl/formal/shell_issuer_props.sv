// SPDX-License-Identifier: Apache-2.0
// The issuer puts each granted burst on the bus at the buffer's address, and knows its owner.
module shell_issuer_props
  import shell_pkg::*;
  import formal_pkg::*;
#(
    parameter  int unsigned Sources    = 2,
    localparam int unsigned SourceBits = Sources > 1 ? $clog2(Sources) : 1
) (
    input logic                    clk_i,
    input logic                    rst_ni,
    input base_t                   base_i,
    input base_t                   key_base_i,
    input logic   [   Sources-1:0] request_i,
    input burst_t                  burst_i         [Sources],
    input logic   [   Sources-1:0] grant_o,
    input logic                    granted_o,
    input logic   [SourceBits-1:0] granted_source_o,
    input len_t                    granted_len_o,
    input logic                    valid_o,
    input logic   [          63:0] addr_o,
    input logic                    end_i,
    input logic                    in_key_q,
    input logic   [ MaxBursts-1:0] head_q,
    input logic   [ MaxBursts-1:0] tail_q,
    input logic   [ MaxBursts-1:0] used_q,
    input logic   [ MaxBursts-1:0] owned_q         [Sources],
    input offset_t                 offset_q
);

  // The model: the open bursts, oldest first, and the last one granted.
  logic [3:0] count_q;
  logic [MaxBursts-1:0][SourceBits-1:0] source_q;
  len_t [MaxBursts-1:0] len_q;
  burst_t burst;
  base_t base_q, key_base_q, base;
  logic [2:0] turn_q, newest;
  logic staged;  // the newest is not yet accepted

  assign burst  = '{in_key: in_key_q, offset: offset_q, len: granted_len_o};
  assign base   = in_key_q ? key_base_q : base_q;
  assign newest = 3'(count_q - 1'b1);
  assign staged = granted_o || valid_o;

  always_ff @(posedge clk_i) begin
    count_q <= rst_ni ? count_q + 4'(|grant_o) - 4'(end_i) : '0;
    {base_q, key_base_q} <= {base_i, key_base_i};
    turn_q  <= rst_ni ? turn_q + 3'(end_i) : '0;
    if (end_i) begin
      source_q <= source_q >> SourceBits;
      len_q <= len_q >> LenBits;
    end
    for (int unsigned s = 0; s < Sources; s++) begin
      if (grant_o[s]) begin
        source_q[3'(count_q-4'(end_i))] <= SourceBits'(s);
        len_q[3'(count_q-4'(end_i))] <= burst_i[s].len;
      end
    end
  end

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      given_base_holds : assert (staged -> (in_key_q ? key_base_i : base_i) == base);

      one_grant : assert ((grant_o & (grant_o - 1'b1)) == '0 && (grant_o & ~request_i) == '0);
      address_is_right :
      assert (valid_o -> addr_o == 64'({base, AlignBits'(0)}) + 64'({burst.offset, 3'b000}));

      queue_pointers :
      assert (count_q <= 4'(MaxBursts) && head_q == MaxBursts'(1) << turn_q &&
          tail_q == MaxBursts'(1) << (turn_q + 3'(count_q)));
      staged_is_newest :
      assert (staged -> !(granted_o && valid_o) && count_q != '0 && in_one_block(burst) &&
          source_q[newest] == granted_source_o && len_q[newest] == burst.len);
    end

  for (genvar s = 0; s < Sources; s++) begin : g_source
    always_ff @(posedge clk_i)
      if (rst_ni) begin
        given_in_one_block : assert (request_i[s] -> in_one_block(burst_i[s]));
        lemma_burst_is_taken :
        assert ($past(rst_ni && grant_o[s]) ->
            burst == $past(burst_i[s]) && granted_source_o == SourceBits'(s));
      end
  end

  for (genvar i = 0; i < MaxBursts; i++) begin : g_place
    logic [Sources-1:0] owners;
    logic [2:0] place;
    logic used;

    assign place = turn_q + 3'(i);
    assign used  = 4'(i) < count_q;
    always_comb for (int unsigned s = 0; s < Sources; s++) owners[s] = owned_q[s][place];

    always_ff @(posedge clk_i)
      if (rst_ni)
        owner_is_known :
        assert (used_q[place] == used && |owners == used &&
            (used -> owners == Sources'(1) << source_q[i]));
  end

endmodule

bind shell_issuer shell_issuer_props #(.Sources(Sources)) u_props (.*);
