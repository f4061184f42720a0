{{- if .Values.broken }}{{ fail "the values are broken" }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  {{- if .Values.stuck }}
  finalizers: [example.org/stuck]
  {{- end }}
data:
  greeting: {{ .Values.greeting | quote }}
  version: {{ .Chart.Version | quote }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  {{- if .Values.keep }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
{{- if not .Values.namespaced }}
---
# Cluster-scoped, and with a colon in its name, which Flux's inventory encodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ .Release.Namespace }}:{{ .Release.Name }}"
rules: []
{{- end }}
{{- if .Values.failingHook }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: backup
  namespace: backups-that-do-not-exist
  annotations:
    helm.sh/hook: pre-delete
{{- end }}
