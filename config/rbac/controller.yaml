# What `unmoor controller` needs in the management cluster. Policy steps need more: see docs/policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: unmoor-controller
rules:
  - apiGroups: [unmoor.dev]
    resources: [workloadclusters, plugins]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [unmoor.dev]
    resources: [teardownpolicies]
    verbs: [get, list, watch]
  - apiGroups: [unmoor.dev]
    resources: [workloadclusters/status, plugins/status, teardownpolicies/status]
    verbs: [patch]
  - apiGroups: [unmoor.dev]
    resources: [teardownreports]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts, helmrepositories]
    verbs: [get, list, watch, create, delete]
  # Of Secrets, only metadata is watched. Only kubeconfigs, and what a step matches by fields, are read whole.
  - apiGroups: [""]
    resources: [namespaces, secrets]
    verbs: [get, list, watch]
  # A release on the management cluster is checked with the rights that it was installed with.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, impersonate]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
