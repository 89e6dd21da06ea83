apiVersion: baton.run/v1alpha1
kind: TaskTemplate
metadata:
  name: password
spec:
  description: Generates a password once, and publishes it to a Secret
  params:
    LENGTH: {description: "How many letters and digits it has, from 16 to 99", default: "32", pattern: "1[6-9]|[2-9][0-9]"}
  defaults: {image: "busybox:1.35"}
  commands:
    - name: generate
      script: head -c 4096 /dev/urandom | tr -dc A-Za-z0-9 | cut -c "1-$LENGTH"
      outputs: [{name: password, source: Stdout}]
      # If the Secret has a password already, that one becomes the output.
      publish: [{secret: password, update: IfMissing}]
