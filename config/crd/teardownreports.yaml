# Generated from crates/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: unmoor
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: teardownreports.unmoor.dev
spec:
  group: unmoor.dev
  names:
    categories:
    - unmoor
    kind: TeardownReport
    plural: teardownreports
    shortNames:
    - tdr
    singular: teardownreport
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.subject.kind
      name: Kind
      type: string
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.verdict
      name: Verdict
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A TeardownReport records the removal of a WorkloadCluster or of a Plugin. It
          outlives its subject's namespace. Creating one removes nothing.
        properties:
          spec:
            description: What was removed, and when that began.
            properties:
              clusterIdentity:
                description: >-
                  The UID of the cluster's kube-system namespace. Residue is re-read on no other
                  cluster.
                type: string
              clusterName:
                description: The WorkloadCluster concerned, in the subject's namespace.
                type: string
              dismissed:
                description: The origin of a discovered WorkloadCluster that a person deleted.
                properties:
                  annotated:
                    description: >-
                      True once it has the annotation. Until then this report stands in for that, and
                      does not expire.
                    type: boolean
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
                  uid:
                    description: Its UID. A later object of the same name is discovered.
                    type: string
                required:
                - apiGroup
                - kind
                - name
                - uid
                type: object
              refusedPolicies:
                description: The policies that could not be rendered for this cluster, and so do not run.
                items:
                  description: A policy that does not run.
                  properties:
                    name:
                      description: Its name.
                      type: string
                    reason:
                      description: Why not.
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
              started:
                description: When the subject was deleted.
                format: date-time
                type: string
              steps:
                description: >-
                  The steps of the policies that selected the cluster, rendered when the teardown
                  began, each with the name of its policy.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              subject:
                description: The object that was deleted.
                properties:
                  kind:
                    description: WorkloadCluster or Plugin, or Sweep for a run of unmoor sweep.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: Its namespace.
                    type: string
                  uid:
                    description: Its UID, which tells it from a later object of the same name.
                    type: string
                required:
                - kind
                - name
                - namespace
                - uid
                type: object
              traceId:
                description: >-
                  The OpenTelemetry trace that holds every reconcile of this removal. A sweep has
                  none.
                type: string
              workloadSteps:
                description: The rendered steps on the workload cluster, which run before the drains.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            required:
            - clusterName
            - started
            - subject
            type: object
          status:
            description: How the removal went, and what is left.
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
              cleanSince:
                description: When the verdict became Clean. The report expires some time after this.
                format: date-time
                type: string
              drains:
                description: >-
                  For each drain, how many objects it found, how many are gone, and the external
                  IDs that it freed.
                items:
                  description: One drain in a report.
                  properties:
                    drain:
                      description: What is drained.
                      enum:
                      - LoadBalancers
                      - Snapshots
                      - Volumes
                      - Nodes
                      type: string
                    failingSince:
                      description: Since when a request of the drain has been failing.
                      format: date-time
                      type: string
                    finished:
                      description: When it ended.
                      format: date-time
                      type: string
                    found:
                      description: How many objects it has found to remove.
                      format: int32
                      type: integer
                    freed:
                      description: Those that have gone and had an external ID. Past 250, they are only counted.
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
                    gone:
                      description: How many of those have gone.
                      format: int32
                      type: integer
                    listedAtEnd:
                      description: >-
                        Whether these lists are from the last seconds of the drain's time. Earlier ones
                        may lack what appeared since.
                      type: boolean
                    message:
                      description: The latest failure.
                      type: string
                    others:
                      description: >-
                        What has appeared since, or cannot be listed. It is not deleted, and ends as
                        residue.
                      items:
                        description: Something that is, or may be, left.
                        properties:
                          apiGroup:
                            description: >-
                              Its API group, which is empty for the core group. The group helm.sh stands for
                              Helm's record of a Helm release or for its delete hooks, and the kind Unlisted
                              for things that could not be named one by one.
                            type: string
                          count:
                            description: How many objects the entry stands for, if they are counted and not listed.
                            format: int32
                            type: integer
                          externalId:
                            description: >-
                              The address of a load balancer, the handle of a volume or snapshot, or the
                              provider ID of a node.
                            type: string
                          heldBy:
                            description: >-
                              The finalizers that hold it, after the object that keeps its step's gate shut
                              if there is one.
                            items:
                              type: string
                            type: array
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
                            description: Its name, or * for several objects of this kind.
                            type: string
                          namespace:
                            description: Its namespace, if it has one.
                            type: string
                          reason:
                            description: Why it is left.
                            type: string
                          remedy:
                            description: How to clear it.
                            type: string
                          service:
                            description: The Service that it calls and that has gone, as namespace/name.
                            type: string
                          serviceAccount:
                            description: >-
                              The ServiceAccount that it is read as, if it belongs to a Plugin with the
                              target Management.
                            type: string
                          state:
                            description: Present, or Unknown if it could not be read.
                            enum:
                            - Present
                            - Unknown
                            type: string
                          step:
                            description: The policy step that matches it, as policy/step.
                            type: string
                          uid:
                            description: Its UID, if that was read.
                            type: string
                        required:
                        - kind
                        - location
                        - name
                        - reason
                        - remedy
                        - state
                        type: object
                      type: array
                    retained:
                      description: What is left alone because its policy is Retain. It ends among the kept.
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
                    started:
                      description: When it began.
                      format: date-time
                      type: string
                    targets:
                      description: What has yet to go. It is written before anything is deleted.
                      items:
                        description: Something that is, or may be, left.
                        properties:
                          apiGroup:
                            description: >-
                              Its API group, which is empty for the core group. The group helm.sh stands for
                              Helm's record of a Helm release or for its delete hooks, and the kind Unlisted
                              for things that could not be named one by one.
                            type: string
                          count:
                            description: How many objects the entry stands for, if they are counted and not listed.
                            format: int32
                            type: integer
                          externalId:
                            description: >-
                              The address of a load balancer, the handle of a volume or snapshot, or the
                              provider ID of a node.
                            type: string
                          heldBy:
                            description: >-
                              The finalizers that hold it, after the object that keeps its step's gate shut
                              if there is one.
                            items:
                              type: string
                            type: array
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
                            description: Its name, or * for several objects of this kind.
                            type: string
                          namespace:
                            description: Its namespace, if it has one.
                            type: string
                          reason:
                            description: Why it is left.
                            type: string
                          remedy:
                            description: How to clear it.
                            type: string
                          service:
                            description: The Service that it calls and that has gone, as namespace/name.
                            type: string
                          serviceAccount:
                            description: >-
                              The ServiceAccount that it is read as, if it belongs to a Plugin with the
                              target Management.
                            type: string
                          state:
                            description: Present, or Unknown if it could not be read.
                            enum:
                            - Present
                            - Unknown
                            type: string
                          step:
                            description: The policy step that matches it, as policy/step.
                            type: string
                          uid:
                            description: Its UID, if that was read.
                            type: string
                        required:
                        - kind
                        - location
                        - name
                        - reason
                        - remedy
                        - state
                        type: object
                      type: array
                  required:
                  - drain
                  - started
                  type: object
                type: array
              finished:
                description: When the removal ended.
                format: date-time
                type: string
              kept:
                description: >-
                  What the uninstalls and drains left by design, as it was when they ended. It
                  has no bearing on the verdict.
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
              message:
                default: ""
                description: The verdict in a sentence.
                type: string
              mode:
                description: "The mode of a teardown: Detach, Offboard or Destroy."
                enum:
                - Detach
                - Offboard
                - Destroy
                type: string
              plugins:
                description: What became of each Plugin's Helm release.
                items:
                  description: One Plugin in a report.
                  properties:
                    approved:
                      description: "The collateral that was approved, by unmoor approve or by onCollateral: Delete."
                      items:
                        description: >-
                          Objects of one kind that a removal would destroy, and that are not the Helm
                          release's.
                        properties:
                          apiGroup:
                            description: Their API group, which is empty for the core group.
                            type: string
                          cause:
                            description: Why they are at stake.
                            enum:
                            - Crd
                            - Namespace
                            - Shared
                            - MarkedToKeep
                            - Unreadable
                            type: string
                          count:
                            description: How many there are. What they own goes with them, and is not counted.
                            format: int32
                            type: integer
                          error:
                            description: Why the read failed, if the cause is Unreadable.
                            type: string
                          kind:
                            description: Their kind.
                            type: string
                          newest:
                            description: >-
                              When the newest was created, if not all are listed. An approval covers none
                              that is newer.
                            format: date-time
                            type: string
                          objects:
                            description: The first of them.
                            items:
                              description: One object that is collateral.
                              properties:
                                name:
                                  description: Its name.
                                  type: string
                                namespace:
                                  description: Its namespace, if it has one.
                                  type: string
                                uid:
                                  description: Its UID.
                                  type: string
                              required:
                              - name
                              - uid
                              type: object
                            type: array
                          source:
                            description: >-
                              The CRD or the Namespace that they would go with, the other Helm release that
                              has them, or what could not be read.
                            type: string
                        required:
                        - cause
                        type: object
                      type: array
                    chart:
                      description: The chart's name.
                      type: string
                    chartVersion:
                      description: The chart's version.
                      type: string
                    hooksSkipped:
                      description: True if the uninstall ran without the chart's hooks.
                      type: boolean
                    message:
                      description: The reason for the outcome.
                      type: string
                    name:
                      description: The Plugin's name.
                      type: string
                    outcome:
                      description: What became of its Helm release.
                      enum:
                      - Uninstalled
                      - Skipped
                      - Retained
                      - HandedOver
                      - NeverInstalled
                      - Incomplete
                      - Abandoned
                      - Unverified
                      type: string
                    purged:
                      description: True if deletionPolicy was Purge, and unmoor went on to delete what Helm leaves.
                      type: boolean
                    release:
                      description: The Helm release, as namespace/name.
                      type: string
                    removed:
                      description: By kind, the count and first names of the objects that were confirmed gone.
                      items:
                        description: Objects of one kind that went with a Helm release.
                        properties:
                          apiGroup:
                            description: Their API group, which is empty for the core group.
                            type: string
                          count:
                            description: How many there were.
                            format: int32
                            type: integer
                          kind:
                            description: Their kind.
                            type: string
                          names:
                            description: The first of them, as namespace/name.
                            items:
                              type: string
                            type: array
                        required:
                        - count
                        - kind
                        type: object
                      type: array
                    settled:
                      description: When the outcome was settled.
                      format: date-time
                      type: string
                    uid:
                      description: The Plugin's UID.
                      type: string
                  required:
                  - message
                  - name
                  - outcome
                  - settled
                  - uid
                  type: object
                type: array
              residue:
                description: What is, or may be, left.
                items:
                  description: Something that is, or may be, left.
                  properties:
                    apiGroup:
                      description: >-
                        Its API group, which is empty for the core group. The group helm.sh stands for
                        Helm's record of a Helm release or for its delete hooks, and the kind Unlisted
                        for things that could not be named one by one.
                      type: string
                    count:
                      description: How many objects the entry stands for, if they are counted and not listed.
                      format: int32
                      type: integer
                    externalId:
                      description: >-
                        The address of a load balancer, the handle of a volume or snapshot, or the
                        provider ID of a node.
                      type: string
                    heldBy:
                      description: >-
                        The finalizers that hold it, after the object that keeps its step's gate shut
                        if there is one.
                      items:
                        type: string
                      type: array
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
                      description: Its name, or * for several objects of this kind.
                      type: string
                    namespace:
                      description: Its namespace, if it has one.
                      type: string
                    reason:
                      description: Why it is left.
                      type: string
                    remedy:
                      description: How to clear it.
                      type: string
                    service:
                      description: The Service that it calls and that has gone, as namespace/name.
                      type: string
                    serviceAccount:
                      description: >-
                        The ServiceAccount that it is read as, if it belongs to a Plugin with the
                        target Management.
                      type: string
                    state:
                      description: Present, or Unknown if it could not be read.
                      enum:
                      - Present
                      - Unknown
                      type: string
                    step:
                      description: The policy step that matches it, as policy/step.
                      type: string
                    uid:
                      description: Its UID, if that was read.
                      type: string
                  required:
                  - kind
                  - location
                  - name
                  - reason
                  - remedy
                  - state
                  type: object
                type: array
              steps:
                description: The progress of the policy steps that have begun, in the order of spec.steps.
                items:
                  description: One policy step in a report.
                  properties:
                    deleting:
                      description: When its gate was open, and it began to delete.
                      format: date-time
                      type: string
                    failingSince:
                      description: Since when its requests have been failing.
                      format: date-time
                      type: string
                    fellBack:
                      description: When afterTimeout took effect.
                      format: date-time
                      type: string
                    finished:
                      description: When it ended.
                      format: date-time
                      type: string
                    held:
                      description: True if it is a Hold step that has kept the teardown waiting.
                      type: boolean
                    leftSomething:
                      description: True if it ended with something left or unknown. That may have gone since.
                      type: boolean
                    message:
                      description: What keeps its gate shut, or the request that failed.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    policy:
                      description: Its policy.
                      type: string
                    removedFinalizers:
                      description: The finalizers that it removed from at least one object.
                      items:
                        type: string
                      type: array
                    removingFinalizers:
                      additionalProperties:
                        format: int32
                        type: integer
                      description: >-
                        Those that it has tried to remove and has not seen go, each with the number of
                        objects that had it.
                      type: object
                    started:
                      description: When it began.
                      format: date-time
                      type: string
                  required:
                  - name
                  - policy
                  - started
                  type: object
                type: array
              verdict:
                description: >-
                  Running or Blocked while the teardown lasts. Then Clean if nothing is left,
                  Residue if something is, and Unknown if that could not be read.
                enum:
                - Running
                - Blocked
                - Clean
                - Residue
                - Unknown
                type: string
              workloadSteps:
                description: >-
                  The progress of the steps that have begun on the workload cluster, in the order
                  of spec.workloadSteps.
                items:
                  description: One policy step in a report.
                  properties:
                    deleting:
                      description: When its gate was open, and it began to delete.
                      format: date-time
                      type: string
                    failingSince:
                      description: Since when its requests have been failing.
                      format: date-time
                      type: string
                    fellBack:
                      description: When afterTimeout took effect.
                      format: date-time
                      type: string
                    finished:
                      description: When it ended.
                      format: date-time
                      type: string
                    held:
                      description: True if it is a Hold step that has kept the teardown waiting.
                      type: boolean
                    leftSomething:
                      description: True if it ended with something left or unknown. That may have gone since.
                      type: boolean
                    message:
                      description: What keeps its gate shut, or the request that failed.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    policy:
                      description: Its policy.
                      type: string
                    removedFinalizers:
                      description: The finalizers that it removed from at least one object.
                      items:
                        type: string
                      type: array
                    removingFinalizers:
                      additionalProperties:
                        format: int32
                        type: integer
                      description: >-
                        Those that it has tried to remove and has not seen go, each with the number of
                        objects that had it.
                      type: object
                    started:
                      description: When it began.
                      format: date-time
                      type: string
                  required:
                  - name
                  - policy
                  - started
                  type: object
                type: array
            required:
            - verdict
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
