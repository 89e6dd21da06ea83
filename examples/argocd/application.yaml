apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
  namespace: argocd
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  project: shop
  source:
    repoURL: https://git.example.com/platform.git
    targetRevision: main
    path: examples/argocd/shop
  destination: {server: "https://kubernetes.default.svc", namespace: shop}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # A namespace that Argo CD creates this way outlasts the Application, so Delete commands can run.
    syncOptions: [CreateNamespace=true]
    # Each retry takes the newest commit. A retry never runs a Task again.
    retry:
      refresh: true
      limit: 20
      backoff: {duration: 5s, factor: 2, maxDuration: 30s}
