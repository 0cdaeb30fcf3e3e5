# Alerts for servers that are scraped as the job `kempool`. Their tests are in alerts.test.yml.
# Every replica reports on every board, so the rules on boards gather replicas.
groups:
  - name: kempool-servers
    rules:
      - alert: KempoolDown
        expr: absent(up{job="kempool"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No server answers Prometheus.
          action: Read a server's log, whose last line names a bad setting. If it runs, check the way from Prometheus to its http port.

      - alert: KempoolReplicaDown
        expr: up{job="kempool"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          action: Read its log, and see that the other replicas' queues stay short.

      - alert: KempoolFailing
        expr: |
          sum by (instance) (rate(kempool_operations_total{outcome=~"unavailable|internal"}[5m]))
            / sum by (instance) (rate(kempool_operations_total[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its operations."
          action: For the outcome unavailable, run `kempool board list` and check the database. For internal, read the log and report a bug.

      - alert: KempoolOverloaded
        expr: |
          sum by (instance) (rate(kempool_operations_total{outcome=~"queue_full|deadline"}[5m]))
            / sum by (instance) (rate(kempool_operations_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} sheds or is late with {{ $value | humanizePercentage }} of its operations."
          action: Add replicas or boards, or give the flooding caller a rate in the policy.

      - alert: KempoolStoreDown
        expr: kempool_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read the key store, so calls on stored keys fail."
          action: Run `kempool store check` with the server's settings. It says whether the database or the master key is at fault.

  - name: kempool-boards
    rules:
      # The second half catches a mismatch that came before a series' first scrape.
      - alert: KempoolBoardAnsweredWrongly
        expr: |
          max by (board, address) (
            increase(kempool_board_mismatches_total[30m]) > 0
              or (kempool_board_mismatches_total > 0 unless kempool_board_mismatches_total offset 30m)
          )
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.board }} gave a wrong answer, which was withheld. Its hardware may be failing."
          action: Drain it with `kempool board drain`, and examine it. If it may have been tampered with, rotate the keys that allow hardware.

      - alert: KempoolBoardOut
        expr: max by (board, address) (kempool_board_state{state=~"down|quarantined"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.board }} is down or in quarantine."
          action: "`kempool board list` gives the reason. Check the board's power, link and certificate, and its agent's log."

      - alert: KempoolBoardFlapping
        expr: max by (board, address) (increase(kempool_board_faults_total[30m])) >= 5
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.board }} keeps dropping out of service."
          action: Read its agent's log. Look for a weak power supply, heat or a bad link, and drain it meanwhile.

      - alert: KempoolNoBoardReady
        expr: max by (instance) (kempool_board_state{state="ready"}) == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no ready board, so hardware placement fails."
          action: Run `kempool board list`. If all are down, check the network and board_tls; if drained, resume one.

  - name: kempool-security
    rules:
      - alert: KempoolCertificateExpiring
        expr: kempool_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.setting }} of {{ $labels.instance }} expires within 14 days."
          action: Renew the file, which needs no restart. If your certificates are short-lived by design, lower this limit.

      - alert: KempoolReloadFailing
        expr: kempool_reload_failing == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses its changed {{ $labels.setting }} files, and goes by the old ones."
          action: Mend the file that the log names, before any restart, since the server cannot start with it.

      - alert: KempoolIssuerUnreachable
        expr: increase(kempool_issuer_fetches_total{result="failed"}[2m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot fetch the token issuer's keys. Those that it has serve for 24 hours."
          action: Mend the address, the authority or the network policy, as the server's log says.

      - alert: KempoolAuditFailing
        expr: kempool_audit_failing == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log, and refuses changes and first uses of keys."
          action: Free space for audit_log, or mend its permissions. The waiting lines are then written.

      - alert: KempoolAuditLinesLost
        expr: increase(kempool_audit_lost_lines_total[30m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has dropped audit lines."
          action: Mend or speed up the log's disk or reader, and record the gap.

      - alert: KempoolManyRefusals
        expr: sum by (reason) (rate(kempool_refusals_total[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Callers are refused more than once a second, with {{ $labels.reason }}."
          action: Find them in the audit log. Mend their certificate, token or grant, or block them.
