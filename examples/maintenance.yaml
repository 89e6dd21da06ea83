# Needs templates/scale-down.yaml.
# Stops a Deployment, does work that must have it stopped, and starts it again, also if that work fails.
apiVersion: baton.run/v1alpha1
kind: Task
metadata:
  name: maintenance
spec:
  include: [{template: scale-down}]
  dependsOn: [{object: {apiVersion: apps/v1, kind: Deployment, name: web}}]
  params: {DEPLOYMENT: web}
  commands:
    - name: compact
      dependsOn: [scale-down]
      image: busybox:1.35
      script: echo "compacting"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: web, image: "busybox:1.35", command: [httpd, -f]}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: scale-down
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: scale-down
rules:
  - {apiGroups: [apps], resources: [deployments, deployments/scale], resourceNames: [web], verbs: [get, patch, update]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: scale-down
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: scale-down}
subjects: [{kind: ServiceAccount, name: scale-down}]
