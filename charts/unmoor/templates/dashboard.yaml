{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: unmoor-dashboard
  {{- include "unmoor.metadata" . | nindent 2 }}
    {{- with .Values.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  unmoor.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
