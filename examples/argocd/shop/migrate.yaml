apiVersion: v1
kind: ServiceAccount
metadata:
  name: migrate
  annotations: {argocd.argoproj.io/sync-wave: "-2"}
---
apiVersion: baton.run/v1alpha1
kind: Task
metadata:
  name: migrate
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec:
  params: {VERSION: "1"}
  defaults:
    image: busybox:1.35
    pod: {serviceAccountName: migrate}
  commands:
    - name: migrate
      script: echo "migrating to $VERSION"
    - name: drop
      runOn: Delete
      script: echo "dropping the schema"
