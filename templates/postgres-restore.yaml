# The Task's defaults give the connection, as PGHOST, PGUSER, PGPASSWORD and PGDATABASE.
apiVersion: baton.run/v1alpha1
kind: TaskTemplate
metadata:
  name: postgres-restore
spec:
  description: Restores a dump from the Task's workspace in one transaction, once someone has approved
  params:
    POSTGRES_VERSION: {description: "The server's major version, which picks the image", pattern: "[0-9]+"}
    DUMP: {description: "The file's name, which postgres-dump gives as its output", pattern: "[A-Za-z0-9][A-Za-z0-9._-]*"}
  defaults: {image: "postgres:$(POSTGRES_VERSION)"}
  commands:
    # It replaces the objects that the dump has, with their rows. Objects that were made since then stay.
    - name: restore
      approval: true
      script: |
        pg_restore --clean --if-exists --no-owner --single-transaction --dbname "${PGDATABASE:?}" "/workspace/$DUMP"
