# A request is logged as it arrives, so one that hangs or is cancelled still counts. Its end is logged
# only where that tells more. The first rule that matches wins.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted]
omitManagedFields: true
rules:
  - {level: None, users: ["system:apiserver"]}
  # Everyone's writes, with their results: the history that the promises are checked against.
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - resources: [namespaces, configmaps, secrets, services, persistentvolumeclaims, pods]
      - group: unmoor.dev
      - group: helm.toolkit.fluxcd.io
      - group: source.toolkit.fluxcd.io
      - group: events.k8s.io
      - group: cluster.x-k8s.io
      - group: controlplane.cluster.x-k8s.io
      - group: kamaji.clastix.io
      - group: cdi.kubevirt.io
      - group: cert-manager.io
      - group: acme.cert-manager.io
  - level: Metadata
    verbs: [delete]
    resources: [{group: apiextensions.k8s.io}]
  # Whether the read that lets a Plugin go was answered.
  - level: Metadata
    users: ["system:serviceaccount:unmoor-system:unmoor"]
    verbs: [get, list]
    resources: [{group: helm.toolkit.fluxcd.io}]
  # Whether a pass began before its object was deleted.
  - level: Metadata
    users: ["system:serviceaccount:unmoor-system:unmoor"]
    verbs: [get]
    resources: [{group: unmoor.dev, resources: [plugins, workloadclusters]}]
  # Whom the controller impersonated to look for a release's ConfigMap.
  - level: Metadata
    users: ["system:serviceaccount:unmoor-system:unmoor"]
    verbs: [get]
    resources: [{resources: [configmaps]}]
  - {level: Metadata, omitStages: [ResponseComplete], users: [reader, fleet, fleet-renewed]}
  - {level: Metadata, omitStages: [ResponseComplete], userGroups: ["system:serviceaccounts"]}
