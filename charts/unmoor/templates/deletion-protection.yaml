{{- if .Values.deletionProtection.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-deletion-protection
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [unmoor.dev]
        apiVersions: [v1alpha1]
        operations: [DELETE]
        resources: [workloadclusters, plugins, pluginpresets, teardownpolicies, teardownreports]
  variables:
    - name: annotations
      expression: "has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: isProtected
      expression: "'unmoor.dev/protect' in variables.annotations && variables.annotations['unmoor.dev/protect'] == 'true'"
    # Refusing these would protect nothing: a move has made its copy, and a namespace takes the HelmReleases anyway.
    - name: isMoving
      expression: "'clusterctl.cluster.x-k8s.io/delete-for-move' in variables.annotations"
    - name: goesWithItsNamespace
      expression: "namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp)"
  validations:
    - expression: "!variables.isProtected || variables.isMoving || variables.goesWithItsNamespace"
      reason: Forbidden
      message: it is protected; remove its annotation unmoor.dev/protect first
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-deletion-protection
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  policyName: unmoor-deletion-protection
  validationActions: [Deny]
{{- end }}
