# Deletes the Cluster API Cluster of the same name, for workers that unmoor cannot hold, such as a MachinePool's.
# Give the WorkloadCluster `deletionPolicy: Destroy` and a `drain`, and delete it instead of the Cluster.
apiVersion: unmoor.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: cluster-api
spec:
  clusterSelector:
    matchLabels:
      unmoor.dev/teardown: cluster-api
  steps:
    # A Cluster that takes longer is residue, and the report turns Clean when it has gone.
    - name: cluster
      match:
        apiGroup: cluster.x-k8s.io
        kind: Cluster
        name: "{{ cluster.name }}"
      timeout: 2m
---
# What the controller needs for these steps. `unmoor sweep` passes over it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: unmoor-policy-cluster-api
  labels:
    unmoor.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, watch, delete]
