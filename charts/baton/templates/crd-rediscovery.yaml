{{- if .Values.crds.argocdHook }}
# Argo CD looks for new kinds only when a CRD changes, and may do so a moment before the API server
# lists Task. This empty CRD comes and goes after the sync, which makes Argo CD look again.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rediscoveries.hooks.baton.run
  labels:
    {{- include "baton.labels" . | nindent 4 }}
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation,HookSucceeded
spec:
  group: hooks.baton.run
  scope: Cluster
  names: {kind: Rediscovery, plural: rediscoveries}
  versions:
    - {name: v1, served: false, storage: true, schema: {openAPIV3Schema: {type: object}}}
{{- end }}
