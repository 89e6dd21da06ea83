{{- /*
The policies on the pods and Jobs of attempts. There is one for each kind, so that each is type-checked,
and a write is seen by one only. A request that the resource rules or selectors leave out costs nothing.
*/}}

{{- /* What both policies match, after their resource rules. */}}
{{- define "baton.attemptMatch" }}
    objectSelector:
      matchExpressions:
        - {key: baton.run/task, operator: Exists}
    {{- include "baton.policyScope" . }}
  matchConditions:
    - name: launched-and-not-the-operator
      expression: >-
        request.userInfo.username != '{{ include "baton.operatorUser" . }}'
        && (object.metadata.?annotations[?'baton.run/launch'].hasValue()
        || oldObject != null && oldObject.metadata.?annotations[?'baton.run/launch'].hasValue())
{{- end }}

{{- /* Refuses changes to Baton's labels and annotations. Takes the path of a metadata field. */}}
{{- define "baton.keepsMarks" }}
{{- $ours := "key.startsWith('baton.run/')" }}
{{- $selectors := "key in ['job-name', 'controller-uid', 'batch.kubernetes.io/job-name', 'batch.kubernetes.io/controller-uid']" }}
{{- range $field, $guarded := dict "annotations" $ours "labels" (printf "%s || %s" $ours $selectors) }}
{{- $new := printf "object.%s.?%s" $ $field }}
{{- $old := printf "oldObject.%s.?%s" $ $field }}
    - expression: >-
        oldObject == null || [{{ $new }}.orValue({}), {{ $old }}.orValue({})].all(keys, keys.all(key,
        !({{ $guarded }})
        || {{ $new }}[?key] == {{ $old }}[?key]))
      message: "{{ $ }}.{{ $field }}: only Baton's operator changes the {{ $field }} that it follows a command by"
      reason: Forbidden
{{- end }}
{{- end }}

{{- /* Refuses the removal of Baton's gate. Takes the path of a pod's spec. */}}
{{- define "baton.keepsGate" }}
    - expression: >-
        oldObject == null
        || object.{{ . }}.?schedulingGates.orValue([]).exists(gate, gate.name == 'baton.run/once')
        || !oldObject.{{ . }}.?schedulingGates.orValue([]).exists(gate, gate.name == 'baton.run/once')
      message: "{{ . }}.schedulingGates: only Baton's operator removes the gate baton.run/once"
      reason: Forbidden
{{- end }}

{{- /* Refuses a change to a number in the spec. Takes the field's name. */}}
{{- define "baton.keepsField" }}
    - expression: oldObject == null || object.spec.?{{ . }} == oldObject.spec.?{{ . }}
      message: "spec.{{ . }}: only Baton's operator changes this; to stop a command, cancel its run"
      reason: Forbidden
{{- end }}

{{- /* Refuses a new controller, unless this expression holds for its reference, `owner`. */}}
{{- define "baton.keepsController" }}
    - expression: >-
        oldObject == null || object.metadata.?ownerReferences.orValue([]).all(owner,
        !owner.?controller.orValue(false)
        || oldObject.metadata.?ownerReferences.orValue([]).exists(old,
        old.?controller.orValue(false) && old.uid == owner.uid && old.kind == owner.kind && old.name == owner.name)
        {{- with . }}
        || {{ . }}
        {{- end }})
      message: "metadata.ownerReferences: only Baton's operator gives this another controller"
      reason: Forbidden
{{- end }}

{{- if .Values.admission.enabled }}
# This holds in the operator's scope only, since another release may serve the rest.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "baton.metadata" (dict "root" . "suffix" "pods") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
    {{- include "baton.attemptMatch" . }}
  validations:
    - expression: oldObject != null || object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'baton.run/once')
      message: "spec.schedulingGates: a restored or copied pod of Baton's would run its command again; request a run of its Task instead"
      reason: Forbidden
    {{- range list "containers" "initContainers" }}
    - expression: >-
        oldObject == null
        || object.spec.?{{ . }}.orValue([]).map(it, it.image) == oldObject.spec.?{{ . }}.orValue([]).map(it, it.image)
      message: "spec.{{ . }}[].image: the kubelet would start the container again; edit the Task instead"
      reason: Forbidden
    {{- end }}
    {{- include "baton.keepsField" "activeDeadlineSeconds" }}
    {{- include "baton.keepsGate" "spec" }}
    {{- include "baton.keepsMarks" "metadata" }}
    {{- include "baton.keepsController" "" }}
---
{{ include "baton.policyBinding" (dict "root" . "suffix" "pods") }}
---
# Kubernetes itself refuses changes to a template's containers.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "baton.metadata" (dict "root" . "suffix" "jobs") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, jobs/status], operations: [UPDATE]}
    {{- include "baton.attemptMatch" . }}
  validations:
    {{- /* Kueue clears startTime when it preempts a Job. */}}
    - expression: >-
        oldObject.spec.?managedBy.orValue('') != 'baton.run/operator' || request.?subResource.orValue('') != 'status'
        || object.spec.?suspend.orValue(false)
        {{- range list "conditions" "active" "succeeded" "failed" "completionTime" }}
        && object.?status.?{{ . }} == oldObject.?status.?{{ . }}
        {{- end }}
      message: "status: only Baton's operator writes the status of a Job that it manages"
      reason: Forbidden
    {{- include "baton.keepsField" "activeDeadlineSeconds" }}
    {{- include "baton.keepsField" "parallelism" }}
    {{- include "baton.keepsGate" "spec.template.spec" }}
    {{- include "baton.keepsMarks" "metadata" }}
    {{- include "baton.keepsMarks" "spec.template.metadata" }}
    {{- /* The uninstall hook gives a Job that has no owner to its Task. */}}
    {{- $ownTask := "owner.apiVersion.startsWith('baton.run/') && owner.kind == 'Task' && owner.name == object.metadata.?labels[?'baton.run/task'].orValue('')" }}
    {{- include "baton.keepsController" (printf "!has(oldObject.metadata.ownerReferences) && %s" $ownTask) }}
---
{{ include "baton.policyBinding" (dict "root" . "suffix" "jobs") }}
{{- end }}
