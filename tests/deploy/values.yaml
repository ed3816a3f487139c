# Every option of the chart. The test adds `config`, and makes the Secrets.
files:
  masked.toml: |
    [[table]]
    source = "account"
    drop = ["filler"]
http:
  host: 127.0.0.1
  token: {secret: monitor, key: monitor}
image:
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
service:
  annotations: {owner: data}
defaults:
  podLabels: {team: data}
  tolerations: [{key: spot, operator: Exists}]
capture:
  secrets: [publisher]
  annotations: {owner: data}
  podAnnotations: {owner: data}
  initContainers:
    - {name: first, image: first, securityContext: &restricted {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
  sidecars:
    - {name: beside, image: beside, securityContext: *restricted}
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
