# Only for finding the pods to scrape.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "walrace.name" . }}
  labels:
    {{- include "walrace.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "walrace.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.http.port }}, targetPort: http}
