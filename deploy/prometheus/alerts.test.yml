# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: "KempoolDown: one replica is enough"
    interval: 1m
    input_series:
      - series: up{job="kempool", instance="a"}
        values: 0x20
      - series: up{job="kempool", instance="b"}
        values: 1x9 0x10
    promql_expr_test:
      - expr: &down count by (instance, board, address, reason) (ALERTS{alertname="KempoolDown", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: *down
        eval_time: 12m
        exp_samples: [{ labels: '{}', value: 1 }]

  - name: "KempoolDown: no target is listed"
    interval: 1m
    input_series:
      - series: up{job="other"}
        values: 1x9
    promql_expr_test:
      - expr: *down
        eval_time: 0m
        exp_samples: []
      - expr: *down
        eval_time: 2m
        exp_samples: [{ labels: '{}', value: 1 }]

  - name: "KempoolReplicaDown: a restart is not an outage"
    interval: 1m
    input_series:
      - series: up{job="kempool", instance="a"}
        values: 1 0x20
      - series: up{job="kempool", instance="b"}
        values: 1 0 0 1x20
    promql_expr_test:
      - expr: &replicadown count by (instance, board, address, reason) (ALERTS{alertname="KempoolReplicaDown", alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: *replicadown
        eval_time: 7m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]

  - name: "KempoolFailing: callers' mistakes and rare failures do not count"
    interval: 1m
    input_series:
      - series: kempool_operations_total{instance="a", outcome="ok"}
        values: 0+1000x30
      - series: kempool_operations_total{instance="a", outcome="unavailable"}
        values: 0x9 0+50x20
      - series: kempool_operations_total{instance="b", outcome="ok"}
        values: 0+1000x30
      - series: kempool_operations_total{instance="b", outcome="invalid"}
        values: 0+900x30
      - series: kempool_operations_total{instance="b", outcome="internal"}
        values: 0+1x30
    promql_expr_test:
      - expr: &failing count by (instance, board, address, reason) (ALERTS{alertname="KempoolFailing", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: *failing
        eval_time: 20m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]

  - name: "KempoolOverloaded: a burst does not count"
    interval: 1m
    input_series:
      - series: kempool_operations_total{instance="a", outcome="ok"}
        values: 0+1000x30
      - series: kempool_operations_total{instance="a", outcome="queue_full"}
        values: 0x9 0+50x20
      - series: kempool_operations_total{instance="b", outcome="ok"}
        values: 0+1000x30
      - series: kempool_operations_total{instance="b", outcome="deadline"}
        values: 0 0 200x30
    promql_expr_test:
      - expr: &overloaded count by (instance, board, address, reason) (ALERTS{alertname="KempoolOverloaded", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: *overloaded
        eval_time: 20m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]

  - name: "KempoolStoreDown: one failed look does not count"
    interval: 1m
    input_series:
      - series: kempool_store_up{instance="a"}
        values: 1x4 0x9
      - series: kempool_store_up{instance="b"}
        values: 1 0 1x9
    promql_expr_test:
      - expr: &storedown count by (instance, board, address, reason) (ALERTS{alertname="KempoolStoreDown", alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: *storedown
        eval_time: 7m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]

  - name: "KempoolBoardAnsweredWrongly: at once, and for half an hour"
    interval: 1m
    input_series:
      - series: kempool_board_mismatches_total{instance="a", board="b1", address="x"}
        values: 0x39 1x60
      - series: kempool_board_mismatches_total{instance="b", board="b1", address="x"}
        values: 0x99
      - series: kempool_board_mismatches_total{instance="a", board="b2", address="y"}
        values: 0x99
    promql_expr_test:
      - expr: &boardansweredwrongly count by (instance, board, address, reason) (ALERTS{alertname="KempoolBoardAnsweredWrongly", alertstate="firing"})
        eval_time: 39m
        exp_samples: []
      - expr: *boardansweredwrongly
        eval_time: 40m
        exp_samples: [{ labels: '{board="b1", address="x"}', value: 1 }]
      - expr: *boardansweredwrongly
        eval_time: 75m
        exp_samples: []

  - name: "KempoolBoardAnsweredWrongly: before the first scrape"
    interval: 1m
    input_series:
      - series: kempool_board_mismatches_total{instance="a", board="b1", address="x"}
        values: _x5 1x60
    promql_expr_test:
      - expr: *boardansweredwrongly
        eval_time: 4m
        exp_samples: []
      - expr: *boardansweredwrongly
        eval_time: 6m
        exp_samples: [{ labels: '{board="b1", address="x"}', value: 1 }]
      - expr: *boardansweredwrongly
        eval_time: 40m
        exp_samples: []

  - name: "KempoolBoardOut: once for all replicas, and not for a drained board"
    interval: 1m
    input_series:
      - series: kempool_board_state{instance="a", board="b1", address="x", state="down"}
        values: 0 1x20
      - series: kempool_board_state{instance="b", board="b1", address="x", state="quarantined"}
        values: 0 1x20
      - series: kempool_board_state{instance="a", board="b2", address="y", state="down"}
        values: 0x20
      - series: kempool_board_state{instance="a", board="b2", address="y", state="drained"}
        values: 1x20
    promql_expr_test:
      - expr: &boardout count by (instance, board, address, reason) (ALERTS{alertname="KempoolBoardOut", alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: *boardout
        eval_time: 7m
        exp_samples: [{ labels: '{board="b1", address="x"}', value: 1 }]

  - name: "KempoolBoardFlapping: replicas' counts are not added"
    interval: 1m
    input_series:
      - series: kempool_board_faults_total{instance="a", board="b1", address="x"}
        values: 0+1x10
      - series: kempool_board_faults_total{instance="a", board="b2", address="y"}
        values: 0 3x10
      - series: kempool_board_faults_total{instance="b", board="b2", address="y"}
        values: 0 3x10
    promql_expr_test:
      - expr: &boardflapping count by (instance, board, address, reason) (ALERTS{alertname="KempoolBoardFlapping", alertstate="firing"})
        eval_time: 3m
        exp_samples: []
      - expr: *boardflapping
        eval_time: 8m
        exp_samples: [{ labels: '{board="b1", address="x"}', value: 1 }]

  - name: "KempoolNoBoardReady: one ready board is enough"
    interval: 1m
    input_series:
      - series: kempool_board_state{instance="a", board="b1", address="x", state="ready"}
        values: 0x20
      - series: kempool_board_state{instance="a", board="b2", address="y", state="ready"}
        values: 1 1 0x20
      - series: kempool_board_state{instance="b", board="b1", address="x", state="ready"}
        values: 0x20
      - series: kempool_board_state{instance="b", board="b2", address="y", state="ready"}
        values: 1x20
    promql_expr_test:
      - expr: &noboardready count by (instance, board, address, reason) (ALERTS{alertname="KempoolNoBoardReady", alertstate="firing"})
        eval_time: 11m
        exp_samples: []
      - expr: *noboardready
        eval_time: 13m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]

  - name: "KempoolCertificateExpiring: 14 days and 5 minutes are left"
    interval: 1m
    input_series:
      - series: kempool_certificate_expiry_timestamp_seconds{instance="a"}
        values: 1209900x30
      - series: kempool_certificate_expiry_timestamp_seconds{instance="b"}
        values: 7776000x30
    promql_expr_test:
      - expr: &certificateexpiring count by (instance, board, address, reason) (ALERTS{alertname="KempoolCertificateExpiring", alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: *certificateexpiring
        eval_time: 17m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]

  - name: "KempoolReloadFailing: a file in mid-write does not count"
    interval: 1m
    input_series:
      - series: kempool_reload_failing{instance="a"}
        values: 0 1x20
      - series: kempool_reload_failing{instance="b"}
        values: 0 1 0x20
    promql_expr_test:
      - expr: &reloadfailing count by (instance, board, address, reason) (ALERTS{alertname="KempoolReloadFailing", alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: *reloadfailing
        eval_time: 7m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]

  - name: "KempoolIssuerUnreachable: a short outage does not count"
    interval: 1m
    input_series:
      - series: kempool_issuer_fetches_total{instance="a", result="failed"}
        values: 0+20x20
      - series: kempool_issuer_fetches_total{instance="b", result="failed"}
        values: 0 20 40x19
      - series: kempool_issuer_fetches_total{instance="b", result="ok"}
        values: 0+1x20
    promql_expr_test:
      - expr: &issuerunreachable count by (instance, board, address, reason) (ALERTS{alertname="KempoolIssuerUnreachable", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: *issuerunreachable
        eval_time: 13m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]

  - name: "KempoolAuditFailing: after a minute"
    interval: 1m
    input_series:
      - series: kempool_audit_failing{instance="a"}
        values: 0 1x9
      - series: kempool_audit_failing{instance="b"}
        values: 0x9
    promql_expr_test:
      - expr: &auditfailing count by (instance, board, address, reason) (ALERTS{alertname="KempoolAuditFailing", alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: *auditfailing
        eval_time: 3m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]

  - name: "KempoolAuditLinesLost: an old loss does not count"
    interval: 1m
    input_series:
      - series: kempool_audit_lost_lines_total{instance="a"}
        values: 0x4 7x9
      - series: kempool_audit_lost_lines_total{instance="b"}
        values: 9x14
    promql_expr_test:
      - expr: &auditlineslost count by (instance, board, address, reason) (ALERTS{alertname="KempoolAuditLinesLost", alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: *auditlineslost
        eval_time: 6m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }]

  - name: "KempoolManyRefusals: over all replicas"
    interval: 1m
    input_series:
      - series: kempool_refusals_total{instance="a", reason="NO_IDENTITY"}
        values: 0+40x30
      - series: kempool_refusals_total{instance="b", reason="NO_IDENTITY"}
        values: 0+40x30
      - series: kempool_refusals_total{instance="a", reason="RATE_LIMITED"}
        values: 0+40x30
    promql_expr_test:
      - expr: &manyrefusals count by (instance, board, address, reason) (ALERTS{alertname="KempoolManyRefusals", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: *manyrefusals
        eval_time: 20m
        exp_samples: [{ labels: '{reason="NO_IDENTITY"}', value: 1 }]
