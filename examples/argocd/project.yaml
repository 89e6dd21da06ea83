apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: shop
  namespace: argocd
spec:
  sourceRepos: ["https://git.example.com/platform.git"]
  destinations: [{server: "https://kubernetes.default.svc", namespace: shop}]
  clusterResourceWhitelist: [{group: "", kind: Namespace}]
  orphanedResources:
    warn: true
    ignore:
      - {kind: Secret, name: "*.record.baton.run"}
      - {kind: Secret, name: "*-[0-9]*-????????????"}
      - {kind: PersistentVolumeClaim, name: "*-workspace-????????????"}
      - {group: batch, kind: Job, name: "*-[0-9]*-????????????"}
