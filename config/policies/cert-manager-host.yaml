# What cert-manager leaves of a release's ingress host. For a post-delete hook:
#   unmoor sweep -f cert-manager-host.yaml --cluster RELEASE -n NAMESPACE --var host=HOST
apiVersion: unmoor.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: cert-manager-host
spec:
  steps:
    - name: certificate
      match:
        apiGroup: cert-manager.io
        kind: Certificate
        name: "{{ cluster.name }}-ingress-tls"
      timeout: 30s
    - name: challenges
      match:
        apiGroup: acme.cert-manager.io
        kind: Challenge
        fields:
          spec.dnsName: "{{ vars.host }}"
      timeout: 1m
    - name: solvers
      match:
        apiGroup: networking.k8s.io
        kind: Ingress
        selector:
          matchLabels:
            acme.cert-manager.io/http01-solver: "true"
        fields:
          spec.rules[0].host: "{{ vars.host }}"
      timeout: 30s
---
# What the controller needs for these steps. `unmoor sweep` passes over it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: unmoor-policy-cert-manager-host
  labels:
    unmoor.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [get, watch, delete]
  - apiGroups: [acme.cert-manager.io]
    resources: [challenges]
    verbs: [list, watch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch, delete]
