apiVersion: baton.run/v1alpha1
kind: TaskTemplate
metadata:
  name: certificate
spec:
  description: Makes a certificate authority once, and a server certificate at each run
  params:
    HOST: {description: The server's name, pattern: '(\*\.)?[a-z0-9][a-z0-9.-]*'}
    DAYS: {description: How long the certificate is valid, default: "90", pattern: "[1-9][0-9]{0,3}"}
  defaults: {image: "buildpack-deps:bookworm-scm"}
  commands:
    - name: authority
      script: |
        cd "$BATON_OUTPUTS"
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 \
          -subj /CN=authority -keyout tls.key -out tls.crt
      outputs: [{name: tls.crt}, {name: tls.key}]
      publish: [{secret: authority, type: kubernetes.io/tls, update: IfMissing}]
    - name: issue
      inputs:
        - {name: ca.crt, as: File, output: {command: authority, name: tls.crt}}
        - {name: ca.key, as: File, output: {command: authority, name: tls.key}}
      # Clients go by subjectAltName. A common name has at most 64 characters.
      script: |
        cd "$BATON_OUTPUTS"
        cat "$BATON_INPUTS/ca.crt" > ca.crt
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days "$DAYS" \
          -CA ca.crt -CAkey "$BATON_INPUTS/ca.key" -keyout tls.key -out tls.crt -subj "/CN=$(printf %.64s "$HOST")" \
          -addext "subjectAltName=DNS:$HOST" -addext basicConstraints=CA:FALSE
        openssl x509 -in tls.crt -noout -enddate | cut -d= -f2 > expires
      outputs: [{name: tls.crt}, {name: tls.key}, {name: ca.crt}, {name: expires, public: true}]
      publish: [{secret: certificate, type: kubernetes.io/tls, outputs: [tls.crt, tls.key, ca.crt]}]
