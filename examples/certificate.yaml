# Needs templates/certificate.yaml.
# Makes a certificate authority once, and a server certificate now and on the first of each month.
apiVersion: baton.run/v1alpha1
kind: Task
metadata:
  name: certificate
spec:
  include: [{template: certificate}]
  trigger: OnChange
  schedule: {cron: "0 3 1 * *"}
  params: {HOST: shop.example.com}
  commands:
    - name: issue
      # shop-tls-v1, shop-tls-v2 and so on, of which two are kept; and the newest under a fixed name.
      publish:
        - {secret: shop-tls, type: kubernetes.io/tls, outputs: [tls.crt, tls.key, ca.crt], versioned: true, keep: 2}
        - {secret: shop-tls-current, type: kubernetes.io/tls, outputs: [tls.crt, tls.key, ca.crt]}
