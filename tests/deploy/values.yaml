# Every option of the chart. The test adds `config`, and makes the Secrets.
files:
  masked.toml: |
    [[table]]
    source = "account"
    drop = ["filler"]
http:
  host: 127.0.0.1
defaults:
  podLabels: {team: data}
  tolerations: [{key: spot, operator: Exists}]
capture:
  secrets: [publisher]
apply:
  replicas: 1
  split:
    plain: {subscriptions: [s], secrets: [s], replicas: 2}
    masked:
      subscriptions: [masked]
      secrets: [masked]
      resources: {limits: {memory: 1Gi}}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, runbookUrl: "https://wiki.example.com/walrace"}
dashboard: {enabled: true}
