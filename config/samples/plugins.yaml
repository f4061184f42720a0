# A chart from an OCI registry.
apiVersion: unmoor.dev/v1alpha1
kind: Plugin
metadata:
  name: edge-1-cert-manager
spec:
  clusterName: edge-1
  chart:
    repository: oci://registry.example.org/charts
    name: cert-manager
    version: 1.19.1
  releaseName: cert-manager
  targetNamespace: cert-manager
  values:
    crds:
      enabled: true
---
# A chart from a private Helm repository. It is installed after cert-manager and uninstalled before it.
apiVersion: unmoor.dev/v1alpha1
kind: Plugin
metadata:
  name: edge-1-ingress
spec:
  clusterName: edge-1
  chart:
    repository: https://charts.example.org
    name: ingress
    version: 4.2.0
    secretRef:
      name: charts-credentials
  releaseName: ingress
  targetNamespace: ingress
  dependsOn:
    - plugin: edge-1-cert-manager
  valuesFrom:
    - kind: Secret
      name: ingress-values
      optional: true
  # It owns a cloud load balancer, which would outlive the cluster.
  onClusterDestroy: Uninstall
  uninstall:
    timeout: 2m
---
# A chart from a Flux source that you manage. Deleting this Plugin leaves the CNI running.
apiVersion: unmoor.dev/v1alpha1
kind: Plugin
metadata:
  name: edge-1-cni
spec:
  clusterName: edge-1
  chartRef:
    kind: OCIRepository
    name: cni
  releaseName: cni
  targetNamespace: kube-system
  deletionPolicy: Retain
  driftDetection:
    mode: enabled
