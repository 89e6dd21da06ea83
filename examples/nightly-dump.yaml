# Needs templates/postgres-dump.yaml, and the chart in postgres/, installed as the release `shop`.
# Dumps the database every night, but never during a migration: both hold the same lock.
# For a dump now: baton run nightly-dump
apiVersion: baton.run/v1alpha1
kind: Task
metadata:
  name: nightly-dump
spec:
  include: [{template: postgres-dump}]
  params: {POSTGRES_VERSION: "15", SERIES: nightly}
  schedule: {cron: "30 3 * * *", timeZone: Europe/Paris, startingDeadline: 3h}
  concurrencyPolicy: Forbid
  lock: {name: shop-database}
  workspace: {claimName: shop-backups}
  defaults:
    envFrom: [{secretRef: {name: shop-database}}]
    timeout: 1h
