{{- define "unmoor.runbook" }}
{{- with .rule.runbookURL }}
            runbook_url: {{ printf "%s#%s" . (lower $.alert) | quote }}
{{- end }}
{{- end }}
{{- $rule := .Values.prometheusRule }}
{{- if $rule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: unmoor
  {{- include "unmoor.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: unmoor
      rules:
        - alert: UnmoorUninstallFailed
          expr: max by (namespace) (unmoor_uninstall_oldest_seconds{state="failed"})
          for: {{ $rule.uninstallFailedFor }}
          labels:
            severity: critical
          annotations:
            summary: A deleted Plugin in {{ "{{ $labels.namespace }}" }} cannot be uninstalled.
            {{- include "unmoor.runbook" (dict "rule" $rule "alert" "UnmoorUninstallFailed") }}
        - alert: UnmoorUninstallSlow
          expr: max by (namespace) (unmoor_uninstall_oldest_seconds{state="pending"}) > {{ $rule.uninstallPendingSeconds | int64 }}
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: A deleted Plugin in {{ "{{ $labels.namespace }}" }} has been waiting for a long time.
            {{- include "unmoor.runbook" (dict "rule" $rule "alert" "UnmoorUninstallSlow") }}
        - alert: UnmoorTeardownBlocked
          expr: sum(unmoor_teardown_reports{verdict="Blocked"}) > 0
          for: 15m
          labels:
            severity: critical
          annotations:
            summary: A cluster's teardown waits for a person.
            {{- include "unmoor.runbook" (dict "rule" $rule "alert" "UnmoorTeardownBlocked") }}
        - alert: UnmoorMachinesHeld
          expr: >-
            sum(unmoor_hooked_machines{state="deleted"}) > 0
            or (sum(max_over_time(unmoor_hooked_machines[1d])) > 0 and absent(unmoor_leader == 1))
          for: 15m
          labels:
            severity: critical
          annotations:
            summary: Cluster API waits for unmoor to let Machines go, or will at their next deletion.
            {{- include "unmoor.runbook" (dict "rule" $rule "alert" "UnmoorMachinesHeld") }}
        - alert: UnmoorResidue
          expr: sum(unmoor_residue) > 0
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: A removal has left something behind, or may have.
            {{- include "unmoor.runbook" (dict "rule" $rule "alert" "UnmoorResidue") }}
        - alert: UnmoorRemovalHeld
          expr: max by (namespace, preset) (unmoor_held_removals) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A preset in {{ "{{ $labels.namespace }}" }} holds removals until someone approves them.
            {{- include "unmoor.runbook" (dict "rule" $rule "alert" "UnmoorRemovalHeld") }}
        - alert: UnmoorClusterUnreachable
          expr: max by (namespace, cluster) (unmoor_cluster_reachable) == 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: A cluster in {{ "{{ $labels.namespace }}" }} does not answer.
            {{- include "unmoor.runbook" (dict "rule" $rule "alert" "UnmoorClusterUnreachable") }}
        - alert: UnmoorReconcileErrors
          expr: sum(rate(unmoor_reconciles_total{result="error"}[5m])) > 0
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: Requests to the management cluster keep failing.
            {{- include "unmoor.runbook" (dict "rule" $rule "alert" "UnmoorReconcileErrors") }}
        - alert: UnmoorNoLeader
          expr: absent(unmoor_leader{shard=""} == 1)
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: No controller leads, so nothing is installed or removed.
            {{- include "unmoor.runbook" (dict "rule" $rule "alert" "UnmoorNoLeader") }}
        - alert: UnmoorNoLeader
          expr: max by (shard) (unmoor_shard_namespaces) unless on (shard) unmoor_leader == 1
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: No controller leads the shard {{ "{{ $labels.shard }}" }}, so its namespaces are not served.
            {{- include "unmoor.runbook" (dict "rule" $rule "alert" "UnmoorNoLeader") }}
{{- end }}
