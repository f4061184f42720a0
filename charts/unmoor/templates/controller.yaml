{{- if and .Values.discoverSelector (not .Values.discover) }}
{{- fail "discoverSelector needs discover: name at least one provider there" }}
{{- end }}
{{- range $shard := prepend .Values.shards "" }}
{{- $name := include "unmoor.name" $shard }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  {{- include "unmoor.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: unmoor
      app.kubernetes.io/component: {{ $name }}
  template:
    metadata:
      labels:
        {{- toYaml (merge (dict "app.kubernetes.io/name" "unmoor" "app.kubernetes.io/component" $name) .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: unmoor
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        {{- range $field := list "runAsUser" "runAsGroup" }}
        {{- if kindIs "invalid" (index $.Values $field) | not }}
        {{ $field }}: {{ index $.Values $field | int64 }}
        {{- end }}
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: {{ include "unmoor.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --leader-elect
            - --metrics-addr=:8080
            - --health-addr=:9440
            - --chart-url=http://unmoor-charts.{{ .Release.Namespace }}.svc/charts
            - --log-level={{ .Values.logLevel }}
            - --concurrent={{ .Values.concurrent }}
            - --report-ttl={{ .Values.reportTTL }}
            {{- with $shard }}
            - --shard={{ . }}
            {{- end }}
            {{- with .Values.discover }}
            - --discover={{ join "," . }}
            {{- end }}
            {{- with .Values.discoverSelector }}
            - {{ printf "--discover-selector=%s" . | quote }}
            {{- end }}
            {{- if .Values.allowCrossNamespaceRefs }}
            - --allow-cross-namespace-refs
            {{- end }}
          env:
            - name: RUNTIME_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 9440
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: unmoor
              app.kubernetes.io/component: {{ $name }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  {{- include "unmoor.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: unmoor
      app.kubernetes.io/component: {{ $name }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: unmoor-metrics
  {{- include "unmoor.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "unmoor.labels" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
# Flux fetches the chart for Plugins of manifests from here.
apiVersion: v1
kind: Service
metadata:
  name: unmoor-charts
  {{- include "unmoor.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "unmoor.labels" . | nindent 4 }}
  ports:
    - name: http
      port: 80
      targetPort: health
