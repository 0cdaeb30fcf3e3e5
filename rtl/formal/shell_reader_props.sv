// SPDX-License-Identifier: Apache-2.0
// The read channels keep AXI's rules, and each word goes to the source that asked for it.
module shell_reader_props
  import shell_pkg::*;
#(
    parameter int unsigned Sources = 2
) (
    input logic                 clk_i,
    input logic                 rst_ni,
    input logic   [Sources-1:0] grant_o,
    input logic   [Sources-1:0] open_o,
    input logic   [Sources-1:0] beat_o,
    input logic   [       63:0] m_axi_araddr,
    input logic   [        7:0] m_axi_arlen,
    input logic                 m_axi_arvalid,
    input logic                 m_axi_arready,
    input logic                 m_axi_rlast,
    input logic                 m_axi_rvalid,
    input logic                 m_axi_rready
);

  logic [3:0] accepted;
  len_t [MaxBursts-1:0] accepted_len;
  len_t beat_q;  // of the oldest burst

  axi_address_props u_ar (
      .clk_i,
      .rst_ni,
      .valid  (m_axi_arvalid),
      .ready  (m_axi_arready),
      .addr   (m_axi_araddr),
      .len    (m_axi_arlen),
      .ended  (m_axi_rvalid && m_axi_rlast),
      .count_q(accepted),
      .len_q  (accepted_len)
  );

  always_ff @(posedge clk_i) begin
    if (!rst_ni) beat_q <= '0;
    else if (m_axi_rvalid) beat_q <= m_axi_rlast ? '0 : beat_q + 1'b1;
  end

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      memory_answers_requests :
      assume (m_axi_rvalid -> accepted != '0 && m_axi_rlast == (beat_q == accepted_len[0]));

      never_stalls : assert (m_axi_rready);
      closed_means_quiet : assert (open_o == '0 -> !m_axi_arvalid && accepted == '0);

      counts_agree :
      assert (5'(u_issuer.u_props.count_q) == 5'(accepted) + 5'(u_issuer.u_props.staged));
      lemma_beat_in_burst : assert (beat_q <= (accepted != '0 ? accepted_len[0] : '0));
    end

  for (genvar i = 0; i < MaxBursts; i++) begin : g_place
    always_ff @(posedge clk_i)
      if (rst_ni && 4'(i) < accepted)
        lemma_lengths_agree : assert (accepted_len[i] == u_issuer.u_props.len_q[i]);
  end

  for (genvar s = 0; s < Sources; s++) begin : g_source
    level_t allowed_q;  // MaxInFlight, less the words that have come since the last grant
    logic [MaxBursts-1:0] mine;

    always_ff @(posedge clk_i)
      if (!rst_ni) allowed_q <= '0;
      else allowed_q <= grant_o[s] ? level_t'(MaxInFlight) : allowed_q - level_t'(beat_o[s]);

    always_ff @(posedge clk_i)
      if (rst_ni) begin
        beats_are_bounded : assert (beat_o[s] -> allowed_q != '0);
        beat_goes_to_owner :
        assert (beat_o[s] == $past(rst_ni && m_axi_rvalid && mine[0]));
      end

    for (genvar i = 0; i < MaxBursts; i++) begin : g_burst
      assign mine[i] = 4'(i) < u_issuer.u_props.count_q && 32'(u_issuer.u_props.source_q[i]) == s;

      always_ff @(posedge clk_i)
        if (rst_ni && mine[i])
          lemma_the_rest_is_allowed :
          assert (10'((i + 1) * BlockWords) + 10'(beat_o[s]) <=
              10'(allowed_q) + (mine[0] ? 10'(beat_q) : '0));
    end
  end

  always_ff @(posedge clk_i)
    if (rst_ni) begin
      eight_open : cover (accepted == 4'd8);
      longest_burst_ends : cover (m_axi_rvalid && m_axi_rlast && &beat_q && open_o == '1);
    end

endmodule

bind shell_reader shell_reader_props #(.Sources(Sources)) u_props (.*);
