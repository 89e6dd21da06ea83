# Needs templates/password.yaml.
# Generates a password once, and an htpasswd file from it. Change USER: the file follows, the password stays.
apiVersion: baton.run/v1alpha1
kind: Task
metadata:
  name: password
spec:
  include: [{template: password}]
  params: {USER: admin}
  commands:
    - name: generate
      publish: [{secret: login, update: IfMissing}]
    - name: hash
      image: busybox:1.35
      inputs: [{name: password, as: File, output: {command: generate, name: password}}]
      script: |
        hash=$(mkpasswd -m sha512 -P 0 < "$BATON_INPUTS/password")
        echo "$USER:$hash" > "$BATON_OUTPUTS/auth"
      outputs: [{name: auth}]
      publish: [{secret: htpasswd}]
