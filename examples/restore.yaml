# Needs templates/postgres-restore.yaml, and a dump that nightly-dump.yaml has made.
# Set DUMP to what `baton outputs nightly-dump dump file` prints, apply this, and then: baton approve restore restore
apiVersion: baton.run/v1alpha1
kind: Task
metadata:
  name: restore
spec:
  include: [{template: postgres-restore}]
  params: {POSTGRES_VERSION: "15", DUMP: nightly.20270101T023000Z.dump}
  workspace: {claimName: shop-backups}
  defaults:
    envFrom: [{secretRef: {name: shop-database}}]
  commands:
    # The command's own lock is not held while it waits for its approval.
    - name: restore
      lock: {name: shop-database}
