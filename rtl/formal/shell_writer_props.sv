// SPDX-License-Identifier: Apache-2.0
// The write channels keep AXI's rules, and each burst's words come from the source that asked.
module shell_writer_props
  import shell_pkg::*;
#(
    parameter  int unsigned Sources    = 2,
    localparam int unsigned SourceBits = Sources > 1 ? $clog2(Sources) : 1
) (
    input logic                    clk_i,
    input logic                    rst_ni,
    input logic                    wipe_i,
    input logic   [   Sources-1:0] open_o,
    input logic   [          63:0] m_axi_awaddr,
    input logic   [           7:0] m_axi_awlen,
    input logic                    m_axi_awvalid,
    input logic                    m_axi_awready,
    input logic   [          63:0] m_axi_wdata,
    input logic                    m_axi_wlast,
    input logic                    m_axi_wvalid,
    input logic                    m_axi_wready,
    input logic                    m_axi_bvalid,
    input logic                    m_axi_bready,
    input logic                    granted,
    input logic                    waiting_q,
    input logic                    sending_q,
    input logic   [SourceBits-1:0] source_q,
    input logic   [SourceBits-1:0] next_source,
    input len_t                    next_len,
    input len_t                    left_q
);

  // From the pins alone. Data may run ahead of an address that is on offer.
  logic [3:0] accepted, sent_q;  // bursts without a response: addressed, and with all their data
  len_t [MaxBursts-1:0] accepted_len;
  len_t beat_q, len;
  logic last_offered;

  assign len = sent_q < accepted ? accepted_len[3'(sent_q)] : len_t'(m_axi_awlen);
  assign last_offered = m_axi_wvalid && m_axi_wlast;

  axi_address_props u_aw (
      .clk_i,
      .rst_ni,
      .valid  (m_axi_awvalid),
      .ready  (m_axi_awready),
      .addr   (m_axi_awaddr),
      .len    (m_axi_awlen),
      .ended  (m_axi_bvalid),
      .count_q(accepted),
      .len_q  (accepted_len)
  );

  always_ff @(posedge clk_i) begin
    sent_q <= rst_ni ? sent_q + 4'(last_offered && m_axi_wready) - 4'(m_axi_bvalid) : '0;
    if (!rst_ni) beat_q <= '0;
    else if (m_axi_wvalid && m_axi_wready) beat_q <= m_axi_wlast ? '0 : beat_q + 1'b1;
  end

  // Where the burst being popped stands in the issuer's queue, and how many words have left it.
  logic [4:0] current, popped;
  assign current = 5'(sent_q) + 5'(last_offered);
  assign popped  = m_axi_wvalid && !m_axi_wlast ? 5'(beat_q) + 1'b1 : '0;

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      memory_answers_requests : assume (m_axi_bvalid -> accepted != '0 && sent_q != '0);
      given_wipe_when_closed : assert (wipe_i -> open_o == '0);

      data_holds :
      assert ($past(rst_ni && m_axi_wvalid && !m_axi_wready) ->
          m_axi_wvalid && {m_axi_wdata, m_axi_wlast} == $past({m_axi_wdata, m_axi_wlast}));
      data_has_an_address :
      assert (5'(sent_q) + 5'(m_axi_wvalid) <= 5'(accepted) + 5'(m_axi_awvalid));
      wlast_ends_the_burst : assert (m_axi_wvalid -> m_axi_wlast == (beat_q == len));
      no_pause_in_a_burst : assert (beat_q != '0 -> m_axi_wvalid);
      data_needs_no_awready :
      assert ($past(rst_ni && m_axi_awvalid && sent_q == accepted && !m_axi_wvalid) ->
          m_axi_wvalid);
      never_stalls : assert (m_axi_bready);
      closed_means_quiet :
      assert (open_o == '0 -> !m_axi_awvalid && !m_axi_wvalid && accepted == '0);

      counts_agree :
      assert (5'(u_issuer.u_props.count_q) == 5'(accepted) + 5'(u_issuer.u_props.staged) &&
          5'(u_issuer.u_props.count_q) == current + 5'(sending_q) + 5'(granted || waiting_q));
      sending_is_current :
      assert (sending_q -> u_issuer.u_props.source_q[3'(current)] == source_q &&
          5'(u_issuer.u_props.len_q[3'(current)]) == popped + 5'(left_q));
      burst_goes_on : assert (popped != '0 -> sending_q);
      waiting_is_newest :
      assert (waiting_q -> sending_q && !granted &&
          u_issuer.u_props.source_q[u_issuer.u_props.newest] == next_source &&
          u_issuer.u_props.len_q[u_issuer.u_props.newest] == next_len);
    end

  for (genvar i = 0; i < MaxBursts; i++) begin : g_place
    always_ff @(posedge clk_i)
      if (rst_ni && 4'(i) < accepted)
        lemma_lengths_agree : assert (accepted_len[i] == u_issuer.u_props.len_q[i]);
  end

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      eight_open : cover (accepted == 4'd8);
      data_before_address : cover (sent_q > accepted);
      longest_burst_then_another : cover (last_offered && &beat_q && sending_q && open_o == '1);
    end

endmodule

bind shell_writer shell_writer_props #(.Sources(Sources)) u_props (.*);
