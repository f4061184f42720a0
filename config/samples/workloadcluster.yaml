# The Secret comes first:
#   kubectl -n fleet create secret generic edge-1-kubeconfig --from-file=value=edge-1.kubeconfig
apiVersion: unmoor.dev/v1alpha1
kind: WorkloadCluster
metadata:
  name: edge-1
  labels:
    env: prod
spec:
  kubeConfig:
    secretRef:
      name: edge-1-kubeconfig
  # Deleting this object says that the cluster itself is going away, so nothing is sent to it.
  deletionPolicy: Destroy
