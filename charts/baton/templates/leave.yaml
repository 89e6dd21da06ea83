{{- /*
An upgrade that takes a namespace out of scope.namespaces deletes the operator's Role there, so the
operator cannot remove its finalizers. This hook does that, with rights that exist only while it runs.
*/}}

{{- if .Values.scope.namespaces }}
{{- $name := include "baton.name" . }}
{{- $former := list }}
{{- $wasClusterWide := false }}

{{- /* What the operator served before this upgrade. Without a cluster, as for helm template, nothing is found. */}}
{{- with and .Release.IsUpgrade (lookup "apps/v1" "Deployment" .Release.Namespace $name) }}
{{- $wasClusterWide = true }}
{{- range .spec.template.spec.containers }}
{{- range .args }}
{{- if hasPrefix "--watch-namespaces=" . }}
{{- $wasClusterWide = false }}
{{- $former = trimPrefix "--watch-namespaces=" . | splitList "," }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* A Job that is still there has failed, and its work remains to be done. */}}
{{- with and .Release.IsUpgrade (lookup "batch/v1" "Job" .Release.Namespace (printf "%s-leave" $name)) }}
{{- range .spec.template.spec.containers }}
{{- range .args }}
{{- if hasPrefix "--namespaces=" . }}{{ $former = trimPrefix "--namespaces=" . | splitList "," | concat $former }}{{ end }}
{{- if hasPrefix "--all-except=" . }}{{ $wasClusterWide = true }}{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* No Role can be made in a namespace that is gone or being deleted. */}}
{{- $leaving := list }}
{{- range $former }}
{{- if not (has . $.Values.scope.namespaces) }}
{{- $namespace := lookup "v1" "Namespace" "" . }}
{{- if and $namespace (not $namespace.metadata.deletionTimestamp) }}{{ $leaving = append $leaving . }}{{ end }}
{{- end }}
{{- end }}
{{- range .Values.scope.formerNamespaces }}
{{- if has . $.Values.scope.namespaces }}{{ fail (printf "scope.formerNamespaces: %s is in scope.namespaces too" .) }}{{ end }}
{{- $leaving = append $leaving . }}
{{- end }}
{{- $leaving = uniq $leaving | sortAlpha }}

{{- if or $leaving $wasClusterWide }}
{{- $hook := dict "root" . "hook" "post-upgrade" "suffix" "leave" "account" "leave" }}
{{- $here := merge (dict "namespace" .Release.Namespace) $hook }}
apiVersion: v1
kind: ServiceAccount
{{ include "baton.metadata" $here }}
{{- range ternary (list "") $leaving $wasClusterWide }}
{{- include "baton.grant" (merge (dict "namespace" . "rules" (include "baton.operatorRules" $)) $hook) }}
{{- end }}
{{- $which := ternary (printf "--all-except=%s" (join "," .Values.scope.namespaces)) (printf "--namespaces=%s" (join "," $leaving)) $wasClusterWide }}
{{- $args := list "leave" $which (printf "--wait=%d" (dig "leaveWaitSeconds" 60 .Values.scope | int)) (printf "--lease=%s" $name) (printf "--namespace=%s" .Release.Namespace) }}
---
{{ include "baton.hookJob" (merge (dict "args" $args) $here) }}
{{- end }}
{{- end }}
