{{- if .Values.disruptionBudget.enabled }}
{{- range $component, $_ := include "walrace.components" . | fromJson }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "walrace.name" $ }}-{{ $component }}
  labels:
    {{- include "walrace.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  # Pods that cannot reach their servers must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "walrace.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
{{- end }}
{{- end }}
