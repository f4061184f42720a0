apiVersion: v1
kind: Namespace
metadata:
  name: unmoor-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
