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
