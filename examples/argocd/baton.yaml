apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: baton
  namespace: argocd
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform.git
    targetRevision: main
    path: charts/baton
    helm:
      valuesObject:
        crds: {argocdHook: true}
  destination: {server: "https://kubernetes.default.svc", namespace: baton-system}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
