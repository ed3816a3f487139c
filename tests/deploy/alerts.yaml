# For `promtool test rules`. Each case lists all the alerts that fire.
rule_files: [../../deploy/chart/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a working instance and its standby
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x60}
      - {series: 'up{job="walrace", instance="b"}', values: 1x60}
      - {series: 'walrace_capture_active{job="walrace", instance="a", publication="p"}', values: 1x60}
      - {series: 'walrace_capture_active{job="walrace", instance="b", publication="p"}', values: 0x60}
      - {series: 'walrace_capture_stopped{job="walrace", instance="a", publication="p"}', values: 0x60}
      - {series: 'walrace_capture_position_timestamp_seconds{job="walrace", instance="a", publication="p"}', values: 0+60x60}
      - {series: 'walrace_capture_position_timestamp_seconds{job="walrace", instance="b", publication="p"}', values: NaN+0x60}
      - {series: 'walrace_capture_wal_held_bytes{job="walrace", instance="a", publication="p"}', values: 1000x60}
      - {series: 'walrace_capture_wal_left_bytes{job="walrace", instance="a", publication="p"}', values: Inf+0x60}
      - {series: 'walrace_apply_active{job="walrace", instance="a", subscription="s"}', values: 1x60}
      - {series: 'walrace_apply_active{job="walrace", instance="b", subscription="s"}', values: 0x60}
      - {series: 'walrace_apply_stopped{job="walrace", instance="a", subscription="s"}', values: 0x60}
      - {series: 'walrace_apply_position_timestamp_seconds{job="walrace", instance="a", subscription="s"}', values: 0+60x60}
      - {series: 'walrace_apply_retention_left_seconds{job="walrace", instance="a", subscription="s"}', values: 3600x60}
      - {series: 'walrace_apply_retention_left_seconds{job="walrace", instance="b", subscription="s"}', values: NaN+0x60}
      - {series: 'walrace_apply_tables{job="walrace", instance="a", subscription="s", state="failed"}', values: 0x60}
      - {series: 'walrace_apply_errors_total{job="walrace", instance="a", subscription="s"}', values: 3x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: one instance dies, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1 0x60}
      - {series: 'up{job="walrace", instance="b"}', values: 1x20 0x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="WalraceInstanceDown"}', value: 1}

  - name: nothing is scraped
    interval: 1m
    input_series:
      - {series: 'other{job="walrace", instance="a"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="WalraceAbsent"}', value: 1}

  - name: every apply pod is gone
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x90}
      - {series: 'walrace_capture_active{job="walrace", instance="a", publication="p"}', values: 1x90}
      - {series: 'up{job="walrace", instance="b"}', values: 1x10 stale}
      - {series: 'walrace_apply_active{job="walrace", instance="b", subscription="s"}', values: 1x10 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="WalraceSubscriptionAbsent"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="WalraceSubscriptionAbsent"}', value: 1}

  - name: every capture pod is gone
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x10 stale}
      - {series: 'walrace_capture_active{job="walrace", instance="a", publication="p"}', values: 1x10 stale}
      - {series: 'up{job="walrace", instance="b"}', values: 1x90}
      - {series: 'walrace_apply_active{job="walrace", instance="b", subscription="s"}', values: 1x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="WalraceCaptureAbsent"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="WalraceCaptureAbsent"}', value: 1}

  - name: one pod takes the place of another
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x60}
      - {series: 'walrace_apply_active{job="walrace", instance="b", subscription="s"}', values: 1x10 stale}
      - {series: 'walrace_apply_active{job="walrace", instance="c", subscription="s"}', values: _x12 1x48}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: capture stops, and its slot fills
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x60}
      - {series: 'walrace_capture_active{job="walrace", instance="a", publication="p"}', values: 0x60}
      - {series: 'walrace_capture_stopped{job="walrace", instance="a", publication="p"}', values: 1x60}
      - {series: 'walrace_capture_position_timestamp_seconds{job="walrace", instance="a", publication="p"}', values: 0x60}
      - {series: 'walrace_capture_wal_held_bytes{job="walrace", instance="a", publication="p"}', values: 0+1000000000x60}
      - {series: 'walrace_capture_wal_left_bytes{job="walrace", instance="a", publication="p"}', values: 40000000000-1000000000x39 0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="WalraceCaptureStopped"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="WalraceCaptureStopped"}', value: 1}
          - {labels: '{alertname="WalraceCaptureBehind"}', value: 1}
          - {labels: '{alertname="WalraceWalHeld"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="WalraceCaptureStopped"}', value: 1}
          - {labels: '{alertname="WalraceCaptureBehind"}', value: 1}
          - {labels: '{alertname="WalraceWalHeld"}', value: 1}
          - {labels: '{alertname="WalraceSlotNearlyLost"}', value: 1}

  - name: both services keep failing
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x60}
      - {series: 'walrace_capture_active{job="walrace", instance="a", publication="p"}', values: 0x60}
      - {series: 'walrace_capture_stopped{job="walrace", instance="a", publication="p"}', values: 0x60}
      - {series: 'walrace_apply_active{job="walrace", instance="a", subscription="s"}', values: 0x60}
      - {series: 'walrace_apply_stopped{job="walrace", instance="a", subscription="s"}', values: 0x60}
      - {series: 'walrace_apply_errors_total{job="walrace", instance="a", subscription="s"}', values: 0+12x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="WalraceCaptureInactive"}', value: 1}
          - {labels: '{alertname="WalraceSubscriptionInactive"}', value: 1}
          - {labels: '{alertname="WalraceRetrying"}', value: 1}

  - name: a subscription stops on a conflict, and retention runs down
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x60}
      - {series: 'walrace_apply_active{job="walrace", instance="a", subscription="s"}', values: 1x60}
      - {series: 'walrace_apply_stopped{job="walrace", instance="a", subscription="s"}', values: 0 1x60}
      - {series: 'walrace_apply_conflicts_total{job="walrace", instance="a", subscription="s"}', values: 0 1x60}
      - {series: 'walrace_apply_position_timestamp_seconds{job="walrace", instance="a", subscription="s"}', values: 0x60}
      - {series: 'walrace_apply_retention_left_seconds{job="walrace", instance="a", subscription="s"}', values: 3600-60x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="WalraceSubscriptionStopped"}', value: 1}
          - {labels: '{alertname="WalraceConflicts"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="WalraceSubscriptionStopped"}', value: 1}
          - {labels: '{alertname="WalraceSubscriptionBehind"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="WalraceSubscriptionStopped"}', value: 1}
          - {labels: '{alertname="WalraceSubscriptionBehind"}', value: 1}
          - {labels: '{alertname="WalraceRetentionNearlyPassed"}', value: 1}

  - name: a table fails
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x60}
      - {series: 'walrace_apply_tables{job="walrace", instance="a", subscription="s", state="failed"}', values: 0x5 2x55}
      - {series: 'walrace_apply_tables{job="walrace", instance="a", subscription="s", state="live"}', values: 7x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="WalraceTableFailed"}', value: 1}

  - name: a first copy flows, then stalls
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x90}
      - {series: 'walrace_apply_active{job="walrace", instance="a", subscription="s"}', values: 1x90}
      - {series: 'walrace_apply_position_timestamp_seconds{job="walrace", instance="a", subscription="s"}', values: NaN+0x90}
      - {series: 'walrace_apply_snapshot_rows_total{job="walrace", instance="a", subscription="s"}', values: 0+100x40 4000x50}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="WalraceCopyStalled"}', value: 1}

  - name: a pause is no lag, until it uses up the retention or is forgotten
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x300}
      - {series: 'walrace_apply_paused{job="walrace", instance="a", subscription="s"}', values: 1x300}
      - {series: 'walrace_apply_position_timestamp_seconds{job="walrace", instance="a", subscription="s"}', values: 1x300}
      - {series: 'walrace_apply_retention_left_seconds{job="walrace", instance="a", subscription="s"}', values: 20000-60x300}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 290m
        exp_samples:
          - {labels: '{alertname="WalraceRetentionNearlyPassed"}', value: 1}
          - {labels: '{alertname="WalraceSubscriptionPaused"}', value: 1}

  - name: a verification finds differences, and the next ones fail
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x300}
      - {series: 'walrace_apply_verification_differences{job="walrace", instance="a", subscription="s"}', values: 0x10 2x290}
      - {series: 'walrace_apply_verification_failed{job="walrace", instance="a", subscription="s"}', values: 0x60 1x240}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="WalraceSubscriberDiffers"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 200m
        exp_samples:
          - {labels: '{alertname="WalraceSubscriberDiffers"}', value: 1}
          - {labels: '{alertname="WalraceVerificationFailed"}', value: 1}

  - name: a mistake stays in the configuration
    interval: 1m
    input_series:
      - {series: 'up{job="walrace", instance="a"}', values: 1x300}
      - {series: 'walrace_reload_failed{job="walrace", instance="a"}', values: 0x5 1x295}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="WalraceReloadFailed"}', value: 1}
