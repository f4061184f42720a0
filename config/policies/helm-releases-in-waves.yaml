# Uninstalls a tenant's HelmReleases in two waves: its applications, then the modules that they use.
# Nothing is suspended and no finalizer is removed, so Flux really uninstalls. For a pre-delete hook:
#   unmoor sweep -f helm-releases-in-waves.yaml --cluster TENANT -n NAMESPACE
apiVersion: unmoor.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: helm-releases-in-waves
spec:
  steps:
    - name: applications
      match:
        apiGroup: helm.toolkit.fluxcd.io
        kind: HelmRelease
        selector:
          matchExpressions:
            - {key: apps.cozystack.io/application.kind, operator: Exists}
            - {key: internal.cozystack.io/tenantmodule, operator: NotIn, values: ["true"]}
      timeout: 90s
      onFailure: Hold
    - name: modules
      match:
        apiGroup: helm.toolkit.fluxcd.io
        kind: HelmRelease
        selector:
          matchLabels:
            internal.cozystack.io/tenantmodule: "true"
          matchExpressions:
            - {key: apps.cozystack.io/application.kind, operator: Exists}
      timeout: 90s
      onFailure: Hold
---
# What the controller needs for these steps. `unmoor sweep` passes over it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: unmoor-policy-helm-releases-in-waves
  labels:
    unmoor.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [list, watch, delete]
