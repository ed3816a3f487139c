{{- range $component, $it := include "walrace.components" . | fromJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "walrace.name" $ }}-{{ $component }}
  labels:
    {{- include "walrace.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
  {{- with $it.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  replicas: {{ $it.replicas }}
  # A new pod is ready once it stands by, so the old one ends only when there is another to take over.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "walrace.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "walrace.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
        {{- with $it.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- /* There is no checksum of the configuration here, since a running pod reloads it. */}}
      {{- with $it.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      # Otherwise a Service called walrace would put variables that start with WALRACE_ in the environment.
      enableServiceLinks: false
      # Walrace gives its current batches 20 seconds.
      terminationGracePeriodSeconds: 30
      securityContext:
        {{- toYaml $it.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick $it "affinity" "initContainers" "nodeSelector" "priorityClassName" "serviceAccountName" "tolerations" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "walrace.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $component }}
      containers:
        - name: walrace
          image: {{ include "walrace.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [walrace]
          args: {{ toJson $it.args }}
          workingDir: /etc/walrace
          env:
            - {name: WALRACE_LISTEN, value: "{{ $.Values.http.host }}:{{ $.Values.http.port }}"}
            - {name: WALRACE_LOG_LEVEL, value: {{ $.Values.log.level }}}
            - {name: WALRACE_LOG_FORMAT, value: {{ $.Values.log.format }}}
            {{- if $.Values.http.token.secret }}
            - {name: WALRACE_TOKEN_FILE, value: walrace.token}
            {{- end }}
            {{- with $it.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with $it.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ $.Values.http.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml $it.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/walrace, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- with $it.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- with $it.sidecars }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: {name: {{ include "walrace.name" $ }}}
              {{- with $.Values.http.token.secret }}
              - secret: {name: {{ quote . }}, items: [{key: {{ quote $.Values.http.token.key }}, path: walrace.token}]}
              {{- end }}
              {{- range $it.secrets }}
              - secret: {name: {{ quote . }}}
              {{- end }}
        # For SQLite's temporary tables.
        - {name: tmp, emptyDir: {}}
        {{- with $it.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
