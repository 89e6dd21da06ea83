# The Task's commands that need the Deployment stopped depend on scale-down.
# The service account must be able to get, patch and update the Deployment and its scale, and to list pods.
apiVersion: baton.run/v1alpha1
kind: TaskTemplate
metadata:
  name: scale-down
spec:
  description: Scales a Deployment to zero, and back once the Task's other commands have ended, however they ended
  params:
    DEPLOYMENT: {description: The Deployment's name, pattern: "[a-z0-9][a-z0-9.-]*"}
    KUBECTL_VERSION: {description: At most one minor version from the cluster's, default: "1.34.1"}
  defaults:
    image: alpine/kubectl:$(KUBECTL_VERSION)
    pod: {serviceAccountName: scale-down}
    # Both commands are safe to repeat: the number of replicas is kept on the Deployment until it has them back.
    retry: {limit: 2}
    timeout: 10m
  commands:
    - name: scale-down
      # A resumed run must stop the Deployment again.
      cache: {maxAge: 0s}
      script: |
        read_field() { kubectl get deployment "$DEPLOYMENT" --output "jsonpath={$1}" ${2:+"$2"}; }
        replicas=$(read_field .spec.replicas)
        if [ "$replicas" != 0 ]; then
          kubectl annotate deployment "$DEPLOYMENT" --overwrite "scale-down.baton.run/replicas=$replicas"
          kubectl scale deployment "$DEPLOYMENT" --current-replicas "$replicas" --replicas 0
        fi
        selector=$(read_field .status.selector --subresource=scale)
        while :; do
          pods=$(kubectl get pods --selector "$selector" --output name \
            --field-selector status.phase!=Succeeded,status.phase!=Failed)
          [ -n "$pods" ] || break
          sleep 1
        done
    - name: scale-up
      runOn: Always
      script: |
        replicas=$(kubectl get deployment "$DEPLOYMENT" --output 'jsonpath={.metadata.annotations.scale-down\.baton\.run/replicas}')
        if [ -n "$replicas" ]; then
          kubectl scale deployment "$DEPLOYMENT" --replicas "$replicas"
          kubectl annotate deployment "$DEPLOYMENT" scale-down.baton.run/replicas-
        fi
