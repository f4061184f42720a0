image:
  # Where the image is, or a mirror of that. A release's chart has it filled in, and the checkout's requires it.
  repository: ""
  # It defaults to the chart's appVersion.
  tag: ""
  # sha256:..., which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # The names of Secrets in the release's namespace.
  pullSecrets: []

# Pods for each shard. One leads, and the others stand by.
replicas: 2
# Each name gets controllers of its own, for the namespaces labelled sharding.fluxcd.io/key: NAME.
# The namespaces without that label are always served.
shards: []

# The providers whose clusters are discovered: cluster-api, kamaji, sveltos, greenhouse.
discover: []
# Which of their objects, as in kubectl -l.
discoverSelector: ""
# How many objects of a kind each controller reconciles at once. Removals and retries each get as many again.
concurrent: 8
# How long a Clean report is kept.
reportTTL: 720h
# Lets a Plugin's chartRef name a source in another namespace.
allowCrossNamespaceRefs: false
# trace, debug, info or error.
logLevel: info
# Further variables, such as OTEL_EXPORTER_OTLP_ENDPOINT, as in a container.
env: []

crds:
  # They are upgraded with the chart, and stay when it is uninstalled.
  install: true

rbac:
  # The ClusterRoles unmoor-viewer, unmoor-plugin-owner and unmoor-fleet-operator. Nobody is bound to them.
  userRoles: true

uninstallProtection:
  # The API server refuses anyone else's deletion of a HelmRelease of unmoor's that Flux would uninstall.
  enabled: true
  # The user names of a controller that does not run as a ServiceAccount named unmoor.
  controllerUsers: []

drainProtection:
  # The API server refuses a foreground deletion of a Cluster API Cluster whose Machines unmoor holds, and the deletion of its namespace.
  enabled: true

deletionProtection:
  # The API server refuses to delete an object of unmoor's that is annotated unmoor.dev/protect: "true".
  enabled: false

# Enough for about 250 clusters with ten Plugins each. docs/explanation/performance.md has a guide.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi
# The ids that the Pods run as. Set both to null where the platform assigns them, as OpenShift does.
runAsUser: 65532
runAsGroup: 65532
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}

networkPolicy:
  # Admits only scrapes, and Flux's fetches of the chart for manifests. The way out stays open, since workload clusters may be anywhere.
  enabled: false
  # Who may scrape, as the peers of a NetworkPolicy. None means everyone.
  metricsFrom: []

serviceMonitor:
  enabled: false
  interval: 30s
  # The labels that your Prometheus selects by.
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
  # How long an uninstall must have been failing, or under way, before it is an alert.
  uninstallFailedFor: 5m
  uninstallPendingSeconds: 1800
  # Where you serve docs/guides/runbooks.md. Each alert then links to its entry.
  runbookURL: ""

dashboard:
  # A ConfigMap for Grafana's sidecar.
  enabled: false
  labels:
    grafana_dashboard: "1"
