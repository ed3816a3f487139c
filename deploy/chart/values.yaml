image:
  repository: walrace
  # The chart's appVersion by default.
  tag: ""
  # Such as sha256:0123…. It is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of walrace.toml. Required. Keep passwords out of it: write ${file:KEY} for a key of a Secret below.
config: ""

# More files to stand beside it, such as mappings and certificates, by name.
files: {}

log:
  level: info
  format: json

http:
  # "[::]" on a cluster that has only IPv6.
  host: 0.0.0.0
  port: 9464
  # An existing Secret with the token of the monitor and the API. Without one, they only read, and answer only to
  # `kubectl port-forward`.
  token:
    secret: ""
    key: token

service:
  annotations: {}

# What every Deployment has. `capture`, `apply` and each of their `split` entries can set the same keys: a map is merged
# with the one here, and anything else replaces it.
defaults:
  # One works, and the others stand by.
  replicas: 2
  # Existing Secrets. Each of their keys becomes a file beside walrace.toml.
  secrets: []
  # Apply fits its batches to the limit, which is enough for 20 subscriptions, or for rows of 100 MB. For capture, allow
  # 100Mi for each publication.
  resources:
    requests:
      cpu: 250m
      memory: 256Mi
    limits:
      memory: 512Mi
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  # Containers to run beside Walrace, and before it. They can mount the volumes `config` and `tmp`.
  sidecars: []
  initContainers: []
  # Of the Deployment.
  annotations: {}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  serviceAccountName: ""
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile:
      type: RuntimeDefault

capture:
  enabled: true
  # Empty, one Deployment captures every publication. Otherwise each entry is a Deployment, and each publication must be in one:
  #   shop: {publications: [shop], replicas: 3}
  split: {}

apply:
  enabled: true
  # The same, with `subscriptions`.
  split: {}

# Lets a drain take one pod of a Deployment at a time.
disruptionBudget:
  enabled: true

# These two need the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s

prometheusRule:
  enabled: false
  labels: {}
  # Where your people read docs/runbook.md. The alerts link to it.
  runbookUrl: docs/runbook.md

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
