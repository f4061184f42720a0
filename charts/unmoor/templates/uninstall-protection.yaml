{{- /* An upgrade with --reuse-values from an earlier chart has no such key, and is protected too. */}}
{{- $values := .Values.uninstallProtection | default dict }}
{{- if dig "enabled" true $values }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-uninstall-protection
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [helm.toolkit.fluxcd.io]
        apiVersions: [v2]
        operations: [DELETE, UPDATE]
        resources: [helmreleases]
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [customresourcedefinitions]
        resourceNames: [helmreleases.helm.toolkit.fluxcd.io]
      - apiGroups: [unmoor.dev]
        apiVersions: [v1alpha1]
        operations: [UPDATE]
        resources: [workloadclusters, plugins, pluginpresets]
  matchConditions:
    # This guards against accidents. RBAC is what keeps out someone who means harm.
    - name: not-unmoor
      expression: >-
        !request.userInfo.username.matches('^system:serviceaccount:[^:]+:unmoor$')
        {{- with $values.controllerUsers }} && !(request.userInfo.username in {{ toJson . }}){{ end }}
  variables:
    - name: annotations
      expression: "has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: isOurs
      expression: >-
        request.resource.resource == 'helmreleases' && 'unmoor.dev/placement' in variables.annotations
        && has(oldObject.metadata.labels) && 'unmoor.dev/cluster' in oldObject.metadata.labels
        && 'unmoor.dev/plugin' in oldObject.metadata.labels
        && oldObject.metadata.labels['unmoor.dev/plugin'] == oldObject.metadata.name
    - name: wasSuspended
      expression: "has(oldObject.spec.suspend) && oldObject.spec.suspend"
    - name: wasDeleted
      expression: "has(oldObject.metadata.deletionTimestamp)"
  validations:
    # Flux lets go of a suspended HelmRelease without an uninstall. unmoor suspends them all when their namespace is deleted.
    - expression: "request.operation != 'DELETE' || !variables.isOurs || variables.wasSuspended || variables.wasDeleted"
      reason: Forbidden
      messageExpression: >-
        'this HelmRelease belongs to a Plugin, and Flux would uninstall its addon. Leave it, or to remove the addon run: unmoor -n '
        + oldObject.metadata.namespace + ' delete plugin ' + oldObject.metadata.name
    - expression: >-
        request.operation != 'UPDATE' || !variables.isOurs
        || ['releaseName', 'targetNamespace', 'storageNamespace', 'kubeConfig', 'chart', 'chartRef'].all(field,
        field in oldObject.spec ? field in object.spec && object.spec[field] == oldObject.spec[field] : !(field in object.spec))
      reason: Forbidden
      message: this HelmRelease belongs to a Plugin, and Flux would uninstall a release that changes its name, place or chart; edit the Plugin instead
    - expression: >-
        request.operation != 'UPDATE' || !variables.isOurs || !variables.wasDeleted || !variables.wasSuspended
        || (has(object.spec.suspend) && object.spec.suspend)
      reason: Forbidden
      message: this HelmRelease is deleted, so resuming it would make Flux uninstall its addon; leave it to go by itself
    # The objects of a CRD are deleted without admission, so the CRD is the only place to refuse that.
    - expression: >-
        request.resource.resource != 'customresourcedefinitions'
        || ('unmoor.dev/protect' in variables.annotations && variables.annotations['unmoor.dev/protect'] == 'false')
      reason: Forbidden
      message: >-
        deleting this CRD would make a running Flux uninstall every addon. Stop helm-controller, and then allow it with:
        kubectl annotate crd helmreleases.helm.toolkit.fluxcd.io unmoor.dev/protect=false
    # The garbage collector tries again, so an unmoor that was stopped still learns of --cascade=orphan.
    - expression: >-
        request.resource.group != 'unmoor.dev' || !variables.wasDeleted || 'unmoor.dev/orphan' in variables.annotations
        || !has(oldObject.metadata.finalizers) || !('orphan' in oldObject.metadata.finalizers)
        || !has(object.metadata.finalizers) || 'orphan' in object.metadata.finalizers
        || !('unmoor.dev/cleanup' in object.metadata.finalizers)
      reason: Forbidden
      message: unmoor has yet to see that this was deleted with --cascade=orphan
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: unmoor-uninstall-protection
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  policyName: unmoor-uninstall-protection
  validationActions: [Deny]
{{- end }}
