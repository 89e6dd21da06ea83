{{- define "baton.releaseRules" -}}
- {apiGroups: [baton.run], resources: [tasks], verbs: [list, patch]}
- {apiGroups: [""], resources: [pods], verbs: [list, patch]}
{{- /* It deletes nothing, but some clusters ask for that right from whoever sets an owner. */}}
- {apiGroups: [batch], resources: [jobs], verbs: [list, patch, delete]}
- {apiGroups: [""], resources: [secrets, persistentvolumeclaims], verbs: [list, patch, delete]}
{{- if .Values.scope.namespaceSelector }}
- {apiGroups: [""], resources: [namespaces], verbs: [list]}
{{- /* An empty patch shows whether a namespace that has left the scope is in that of another release. */}}
- {apiGroups: [baton.run], resources: [tasks/status], verbs: [patch]}
{{- end }}
{{- end }}

{{- define "baton.stopRules" -}}
- {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ include "baton.name" . }}], verbs: [patch]}
{{ include "baton.leaseRules" . }}
{{- end }}

{{- /* As hooks, these rights exist only while the chart is being uninstalled. */}}
{{- $hook := dict "root" . "hook" "pre-delete" "suffix" "uninstall" "account" "uninstall" }}
{{- $here := merge (dict "namespace" .Release.Namespace) $hook -}}
apiVersion: v1
kind: ServiceAccount
{{ include "baton.metadata" $here }}
{{- include "baton.grantInScope" (merge (dict "rules" (include "baton.releaseRules" .)) $hook) }}
{{- include "baton.grant" (merge (dict "suffix" "stop" "rules" (include "baton.stopRules" .)) $here) }}
---
{{- $name := include "baton.name" . }}
{{- $args := list "uninstall" (printf "--deployment=%s" $name) (printf "--lease=%s" $name) (printf "--namespace=%s" .Release.Namespace) }}
{{ include "baton.hookJob" (merge (dict "args" (include "baton.scopeArgs" . | fromYamlArray | concat $args)) $here) }}
