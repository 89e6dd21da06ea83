apiVersion: baton.run/v1alpha1
kind: Task
metadata:
  name: migrate
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
    kustomize.toolkit.fluxcd.io/prune: disabled
    kustomize.toolkit.fluxcd.io/ssa: Merge
spec:
  params: {VERSION: "1"}
  commands:
    - name: migrate
      image: busybox:1.35
      script: echo "${VERSION}" > "${BATON_OUTPUTS}/version"
      outputs: [{name: version}]
      publish: [{configMap: schema}]
