# Generated from crates/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: unmoor
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: workloadclusters.unmoor.dev
spec:
  group: unmoor.dev
  names:
    categories:
    - unmoor
    kind: WorkloadCluster
    plural: workloadclusters
    shortNames:
    - wlc
    singular: workloadcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.readyNodes
      name: Nodes
      type: integer
    - jsonPath: .status.plugins.total
      name: Plugins
      type: integer
    - jsonPath: .spec.deletionPolicy
      name: Policy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A WorkloadCluster is a cluster that unmoor installs Plugins on. Deleting it
          removes its Plugins, as its deletionPolicy says, and writes a TeardownReport.
        properties:
          spec:
            description: How to reach the cluster, and what deleting this object means.
            properties:
              clusterRef:
                description: "The origin: this cluster's object in Cluster API, Kamaji, Sveltos or Greenhouse, in this namespace. Pausing the origin pauses the cluster, and deleting it starts the teardown."
                properties:
                  apiGroup:
                    description: "Its API group: cluster.x-k8s.io, kamaji.clastix.io, lib.projectsveltos.io or greenhouse.sap."
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  kind:
                    description: "Its kind: Cluster, TenantControlPlane or SveltosCluster."
                    maxLength: 63
                    minLength: 1
                    type: string
                  name:
                    description: Its name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - apiGroup
                - kind
                - name
                type: object
              deletionPolicy:
                default: Detach
                description: >-
                  What deleting this object does. Detach leaves the addons running. Offboard
                  uninstalls them, dependents first. Destroy says that the cluster itself is going
                  away, and uninstalls only the Plugins that opted in. It may be edited while the
                  object is terminating.
                enum:
                - Detach
                - Offboard
                - Destroy
                type: string
              drain:
                description: "What a Destroy first deletes from the cluster: any of LoadBalancers, Snapshots, Volumes and Nodes. This can delete data, and opts in to contact with the cluster."
                items:
                  description: Something that a Destroy removes first.
                  enum:
                  - LoadBalancers
                  - Snapshots
                  - Volumes
                  - Nodes
                  type: string
                maxItems: 4
                type: array
                x-kubernetes-list-type: set
              kubeConfig:
                description: The credentials that unmoor and Flux use for the cluster.
                properties:
                  secretRef:
                    description: "A Secret in this namespace. The kubeconfig's credentials must be inline: exec plugins are not run, and file paths are refused."
                    properties:
                      key:
                        default: value
                        description: >-
                          The key that holds the kubeconfig. As in Flux, if the default key is missing,
                          value.yaml is read.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                required:
                - secretRef
                type: object
              probeInterval:
                default: 1m
                description: >-
                  How often the cluster is probed. After three intervals of failed probes, its
                  HelmReleases are suspended until it answers again.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 8760h, such as 90s or 4m30s
                  rule: >-
                    self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                    duration('1s') && duration(self) <= duration('8760h')
              suspend:
                default: false
                description: "Stops all contact with the cluster: its HelmReleases are suspended, and probes, installs, removals and the teardown wait."
                type: boolean
              teardownTimeout:
                default: 4m30s
                description: >-
                  How long a teardown may take once it has begun. The default fits inside Helm's
                  five minutes.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 8760h, such as 90s or 4m30s
                  rule: >-
                    self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                    duration('1s') && duration(self) <= duration('8760h')
            required:
            - kubeConfig
            type: object
          status:
            default:
              observedGeneration: -1
            description: What unmoor last saw of the cluster.
            properties:
              clusterRef:
                description: What was last seen of the clusterRef.
                properties:
                  cause:
                    description: What started a cluster's teardown.
                    enum:
                    - Moved
                    - CrdRemoved
                    - ClusterRefDestroyed
                    - ClusterRefDeregistered
                    - ClusterRefAbsent
                    - ClusterRefUnselected
                    - Orphaned
                    - Deleted
                    type: string
                  lostSince:
                    description: Since when it has been absent, or outside the discovery's selector.
                    format: date-time
                    type: string
                  uid:
                    description: Its UID. Once the cluster is leaving, an object with another UID is a successor.
                    type: string
                type: object
              conditions:
                description: Ready, Reachable and MachinesHooked, with Reconciling or Stalled as in kstatus.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              kubeConfigKey:
                description: Set to value.yaml while that key is read because the default key is missing.
                type: string
              kubeConfigVersion:
                description: The resourceVersion of the kubeconfig Secret at the last successful probe.
                type: string
              lastHandledReconcileAt:
                description: >-
                  The last value of the annotation reconcile.fluxcd.io/requestedAt that has been
                  acted on.
                type: string
              lastSeen:
                description: >-
                  For each drain, the cloud resources that the cluster had when it last answered,
                  a count of any more, and what would be retained.
                items:
                  description: What one drain would find, as the cluster was last seen.
                  properties:
                    drain:
                      description: The drain.
                      enum:
                      - LoadBalancers
                      - Snapshots
                      - Volumes
                      - Nodes
                      type: string
                    more:
                      description: How many more it would free than are named.
                      format: int32
                      type: integer
                    resources:
                      description: What it would free.
                      items:
                        description: An object of a workload cluster, and what stands behind it at a provider.
                        properties:
                          apiGroup:
                            description: Its API group, which is empty for the core group.
                            type: string
                          externalId:
                            description: >-
                              The address of a load balancer, the handle of a volume or snapshot, or the
                              provider ID of a node.
                            type: string
                          kind:
                            description: Its kind.
                            type: string
                          name:
                            description: Its name.
                            type: string
                          namespace:
                            description: Its namespace, if it has one.
                            type: string
                        required:
                        - externalId
                        - kind
                        - name
                        type: object
                      type: array
                    retained:
                      description: What it would leave alone, because its policy is Retain.
                      items:
                        description: Something that stays by design after an uninstall. It leaves the verdict Clean.
                        properties:
                          apiGroup:
                            description: Its API group, which is empty for the core group.
                            type: string
                          count:
                            description: >-
                              For a CRD, how many objects it has, now without the Helm release's operator.
                              For the name *, how many objects the entry stands for.
                            format: int32
                            type: integer
                          externalId:
                            description: The handle of a volume or snapshot.
                            type: string
                          kind:
                            description: Its kind.
                            type: string
                          location:
                            description: "The cluster that it is on: Management or Workload."
                            enum:
                            - Management
                            - Workload
                            type: string
                          name:
                            description: Its name.
                            type: string
                          namespace:
                            description: Its namespace, if it has one.
                            type: string
                          plugin:
                            description: The Plugin whose Helm release it came with, unless a drain found it.
                            type: string
                          reason:
                            description: Why it stays.
                            type: string
                          role:
                            description: How it came with the Helm release.
                            enum:
                            - Manifest
                            - Keep
                            - CrdsDirectory
                            - Hook
                            - Claim
                            - Namespace
                            - Dropped
                            - History
                            - Retained
                            type: string
                        required:
                        - kind
                        - location
                        - name
                        - reason
                        - role
                        type: object
                      type: array
                  required:
                  - drain
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              parked:
                description: >-
                  True while the cluster's HelmReleases are suspended because it is dead, or is
                  another cluster.
                type: boolean
              planSeal:
                description: >-
                  A digest of the policy steps in the report. Steps that do not match it are not
                  run.
                type: string
              plugins:
                description: How many Plugins name this cluster, and how many of them are Ready.
                properties:
                  ready:
                    description: Those that are Ready.
                    format: int32
                    type: integer
                  total:
                    description: All of them.
                    format: int32
                    type: integer
                required:
                - ready
                - total
                type: object
              readyNodes:
                description: >-
                  The number of Ready nodes at the last successful probe, if the credentials may
                  list nodes.
                format: int32
                type: integer
              report:
                description: The name of the TeardownReport.
                type: string
              teardown:
                description: The teardown's mode, and when it began.
                properties:
                  held:
                    description: True while a Hold step keeps the teardown past its deadline.
                    type: boolean
                  mode:
                    description: How the cluster is leaving.
                    enum:
                    - Detach
                    - Offboard
                    - Destroy
                    type: string
                  since:
                    description: When this mode began. The deadline is teardownTimeout later.
                    format: date-time
                    type: string
                  stepsDeadline:
                    description: >-
                      The deadline of the steps that follow a Hold step, if that is later than the
                      teardown's.
                    format: date-time
                    type: string
                required:
                - mode
                - since
                type: object
              version:
                description: The Kubernetes version at the last successful probe.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 characters, so that it fits in a label value
          rule: size(self.metadata.name) <= 63
    selectableFields:
    - jsonPath: .spec.clusterRef.name
    served: true
    storage: true
    subresources:
      status: {}
