# For Prometheus's `rule_files`. The jobs that scrape Walrace must have "walrace" in their names.
groups:
  - name: walrace
    rules:
      - alert: WalraceInstanceDown
        expr: |
          up{job=~".*walrace.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Walrace at {{ $labels.instance }} does not answer."
          runbook_url: docs/runbook.md#walraceinstancedown

      - alert: WalraceAbsent
        expr: |
          absent(up{job=~".*walrace.*"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No instance of Walrace answers."
          runbook_url: docs/runbook.md#walraceabsent

      - alert: WalraceReloadFailed
        expr: |
          max by (job) (walrace_reload_failed{job=~".*walrace.*"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Walrace runs an earlier configuration, and may not start again with the present one."
          runbook_url: docs/runbook.md#walracereloadfailed

      - alert: WalraceCaptureAbsent
        # Without a process there is no series to be 0, so this compares with the last day.
        expr: |
          max by (job, publication) (max_over_time(walrace_capture_active{job=~".*walrace.*"}[1d]))
          unless max by (job, publication) (walrace_capture_active{job=~".*walrace.*"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Every instance that captured {{ $labels.publication }} is gone."
          runbook_url: docs/runbook.md#walracecaptureabsent

      - alert: WalraceCaptureStopped
        expr: |
          max by (job, publication) (walrace_capture_stopped{job=~".*walrace.*"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Capture of {{ $labels.publication }} has stopped, and its slot may be holding WAL."
          runbook_url: docs/runbook.md#walracecapturestopped

      - alert: WalraceCaptureInactive
        expr: |
          max by (job, publication) (max_over_time(walrace_capture_active{job=~".*walrace.*"}[2m])) == 0
          unless max by (job, publication) (walrace_capture_stopped{job=~".*walrace.*"}) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No instance is capturing {{ $labels.publication }}."
          runbook_url: docs/runbook.md#walracecaptureinactive

      - alert: WalraceCaptureBehind
        expr: |
          time() - max by (job, publication) (walrace_capture_position_timestamp_seconds{job=~".*walrace.*"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The log of {{ $labels.publication }} is {{ $value | humanizeDuration }} behind the publisher."
          runbook_url: docs/runbook.md#walracecapturebehind

      - alert: WalraceWalHeld
        expr: |
          max by (job, publication) (walrace_capture_wal_held_bytes{job=~".*walrace.*"}) > 10 * 2^30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slot of {{ $labels.publication }} holds {{ $value | humanize1024 }}B of WAL."
          runbook_url: docs/runbook.md#walracewalheld

      - alert: WalraceSlotNearlyLost
        # Three quarters of max_slot_wal_keep_size are used.
        expr: |
          min by (job, publication) (walrace_capture_wal_left_bytes{job=~".*walrace.*"})
            < max by (job, publication) (walrace_capture_wal_held_bytes{job=~".*walrace.*"}) / 3
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.publication }} is lost after {{ $value | humanize1024 }}B more of WAL."
          runbook_url: docs/runbook.md#walraceslotnearlylost

      - alert: WalraceSubscriptionAbsent
        # Without a process there is no series to be 0, so this compares with the last day.
        expr: |
          max by (job, subscription) (max_over_time(walrace_apply_active{job=~".*walrace.*"}[1d]))
          unless max by (job, subscription) (walrace_apply_active{job=~".*walrace.*"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Every instance that applied {{ $labels.subscription }} is gone."
          runbook_url: docs/runbook.md#walracesubscriptionabsent

      - alert: WalraceSubscriptionStopped
        expr: |
          max by (job, subscription) (walrace_apply_stopped{job=~".*walrace.*"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Subscription {{ $labels.subscription }} has stopped."
          runbook_url: docs/runbook.md#walracesubscriptionstopped

      - alert: WalraceSubscriptionInactive
        expr: |
          max by (job, subscription) (max_over_time(walrace_apply_active{job=~".*walrace.*"}[2m])) == 0
          unless max by (job, subscription) (walrace_apply_stopped{job=~".*walrace.*"}) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No instance is applying {{ $labels.subscription }}."
          runbook_url: docs/runbook.md#walracesubscriptioninactive

      - alert: WalraceSubscriptionBehind
        expr: |
          time() - max by (job, subscription) (walrace_apply_position_timestamp_seconds{job=~".*walrace.*"}) > 300
          unless max by (job, subscription) (walrace_apply_paused{job=~".*walrace.*"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Subscription {{ $labels.subscription }} is {{ $value | humanizeDuration }} behind the publisher."
          runbook_url: docs/runbook.md#walracesubscriptionbehind

      - alert: WalraceRetentionNearlyPassed
        # Half of the log's retention is used.
        expr: |
          max by (job, subscription) (walrace_apply_retention_left_seconds{job=~".*walrace.*"})
            < time() - max by (job, subscription) (walrace_apply_position_timestamp_seconds{job=~".*walrace.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Kafka may delete changes that {{ $labels.subscription }} needs in {{ $value | humanizeDuration }}."
          runbook_url: docs/runbook.md#walraceretentionnearlypassed

      - alert: WalraceTableFailed
        expr: |
          max by (job, subscription) (walrace_apply_tables{job=~".*walrace.*", state="failed"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Subscription {{ $labels.subscription }} has tables that are not being replicated."
          runbook_url: docs/runbook.md#walracetablefailed

      - alert: WalraceSubscriptionPaused
        expr: |
          max by (job, subscription) (walrace_apply_paused{job=~".*walrace.*"}) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "Subscription {{ $labels.subscription }} has been paused for hours."
          runbook_url: docs/runbook.md#walracesubscriptionpaused

      - alert: WalraceSubscriberDiffers
        expr: |
          max by (job, subscription) (walrace_apply_verification_differences{job=~".*walrace.*"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The last verification of {{ $labels.subscription }} found differences."
          runbook_url: docs/runbook.md#walracesubscriberdiffers

      - alert: WalraceVerificationFailed
        expr: |
          max by (job, subscription) (walrace_apply_verification_failed{job=~".*walrace.*"}) == 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Subscription {{ $labels.subscription }} could not be verified in full."
          runbook_url: docs/runbook.md#walraceverificationfailed

      - alert: WalraceCopyStalled
        # Until its first snapshot begins, a subscription has neither tables nor a position.
        expr: |
          (
            max by (job, subscription) (walrace_apply_tables{job=~".*walrace.*", state=~"pending|loading"}) > 0
            or max by (job, subscription) (walrace_apply_active{job=~".*walrace.*"}) == 1
              unless max by (job, subscription) (walrace_apply_position_timestamp_seconds{job=~".*walrace.*"}) > 0
          )
          and sum by (job, subscription) (increase(walrace_apply_snapshot_rows_total{job=~".*walrace.*"}[5m])) == 0
          unless max by (job, subscription) (walrace_apply_paused{job=~".*walrace.*"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Subscription {{ $labels.subscription }} needs a copy, and no rows are coming."
          runbook_url: docs/runbook.md#walracecopystalled

      - alert: WalraceConflicts
        expr: |
          sum by (job, subscription) (increase(walrace_apply_conflicts_total{job=~".*walrace.*"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Changes did not fit the rows of {{ $labels.subscription }}."
          runbook_url: docs/runbook.md#walraceconflicts

      - alert: WalraceRetrying
        expr: |
          sum by (job, publication) (increase(walrace_capture_errors_total{job=~".*walrace.*"}[15m])) > 10
          or sum by (job, subscription) (increase(walrace_apply_errors_total{job=~".*walrace.*"}[15m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.publication }}{{ $labels.subscription }} keeps failing and starting again."
          runbook_url: docs/runbook.md#walraceretrying
