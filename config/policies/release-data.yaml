# The claims and Secrets that a Helm release's operator or StatefulSets leave. For a post-delete hook:
#   unmoor sweep -f release-data.yaml --cluster RELEASE -n NAMESPACE
apiVersion: unmoor.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: release-data
spec:
  steps:
    - name: claims
      match:
        kind: PersistentVolumeClaim
        selector: &of-the-release
          matchLabels:
            app.kubernetes.io/instance: "{{ cluster.name }}"
      timeout: 2m
    - name: secrets
      match:
        kind: Secret
        selector: *of-the-release
      timeout: 30s
---
# What the controller needs for these steps. `unmoor sweep` passes over it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: unmoor-policy-release-data
  labels:
    unmoor.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims, secrets]
    verbs: [list, watch, delete]
