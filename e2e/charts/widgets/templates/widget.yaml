apiVersion: example.org/v1
kind: Widget
metadata:
  name: {{ .Release.Name }}
  finalizers: [example.org/operator]
