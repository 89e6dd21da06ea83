apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: migrate, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./examples/flux/migrate
  targetNamespace: default
  interval: 10m
  prune: true
  wait: true
  timeout: 30m
  retryInterval: 1m
  healthCheckExprs:
    - apiVersion: baton.run/v1alpha1
      kind: Task
      # A request that Baton has not seen yet. The status has only the digest of a value over 128 bytes.
      inProgress: >-
        ['run', 'resume', 'mark-succeeded'].exists(request,
        [metadata.?annotations[?('baton.run/' + request)].orValue('')].exists(value,
        value != '' && size(bytes(value)) <= 128 && value != status.?observedRequests[?request].orValue('')))
      failed: status.conditions.exists(it, it.type == 'Stalled' && it.status == 'True')
      current: status.conditions.exists(it, it.type == 'Ready' && it.status == 'True')
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: app, namespace: flux-system}
spec:
  dependsOn: [{name: migrate}]
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./examples/flux/app
  targetNamespace: default
  interval: 10m
  prune: true
  wait: true
