{{- range until 600 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: part-{{ . }}}
---
apiVersion: v1
kind: Secret
metadata: {name: part-{{ . }}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: part-{{ . }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: part-{{ . }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: part-{{ . }}}
spec:
  replicas: 0
  selector: {matchLabels: {part: "{{ . }}"}}
  template:
    metadata: {labels: {part: "{{ . }}"}}
    spec: {containers: [{name: part, image: part}]}
{{- end }}
