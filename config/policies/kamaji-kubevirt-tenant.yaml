# A tenant cluster whose control plane is Kamaji's and whose nodes are KubeVirt machines.
# With `unmoor sweep`, pass --kubeconfig-secret.
apiVersion: unmoor.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: kamaji-kubevirt-tenant
spec:
  clusterSelector:
    matchLabels:
      unmoor.dev/teardown: kamaji-kubevirt-tenant
  steps:
    # Other tools' releases on the tenant. They go with it, so Flux need not uninstall them.
    - name: flux-releases
      match:
        apiGroup: helm.toolkit.fluxcd.io
        kind: HelmRelease
        fields:
          spec.kubeConfig.secretRef.name: "{{ cluster.kubeConfigSecret }}"
      suspendFirst: true
      timeout: 5s
      afterTimeout:
        removeFinalizers: [finalizers.fluxcd.io]
    # It would create the TenantControlPlane again.
    - name: control-plane-provider
      match:
        apiGroup: controlplane.cluster.x-k8s.io
        kind: KamajiControlPlane
        name: "{{ cluster.name }}"
      timeout: 10s
    - name: control-plane
      match: &control-plane
        apiGroup: kamaji.clastix.io
        kind: TenantControlPlane
        name: "{{ cluster.name }}"
      timeout: 2m
    # Kamaji needs this Secret to drop the database, and may forget its finalizer afterwards.
    - name: datastore-secret
      match:
        kind: Secret
        name: "{{ cluster.name }}-datastore-config"
      requireAbsent: [*control-plane]
      timeout: 5s
      afterTimeout:
        removeFinalizers: [finalizer.kamaji.clastix.io/datastore-secret]
    - name: data-volumes
      match:
        apiGroup: cdi.kubevirt.io
        kind: DataVolume
        selector:
          matchLabels:
            cluster.x-k8s.io/cluster-name: "{{ cluster.name }}"
      timeout: 30s
    - name: load-balancers
      match:
        kind: Service
        selector:
          matchLabels:
            cluster.x-k8s.io/cluster-name: "{{ cluster.name }}"
        fields:
          spec.type: LoadBalancer
      timeout: 30s
---
# What the controller needs for these steps. `unmoor sweep` passes over it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: unmoor-policy-kamaji-kubevirt-tenant
  labels:
    unmoor.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [list, watch, patch, delete]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [kamajicontrolplanes]
    verbs: [get, watch, delete]
  - apiGroups: [kamaji.clastix.io]
    resources: [tenantcontrolplanes]
    verbs: [get, watch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, watch, patch, delete]
  - apiGroups: [cdi.kubevirt.io]
    resources: [datavolumes]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, delete]
