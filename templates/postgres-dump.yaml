# The Task's defaults give the connection, as PGHOST, PGUSER, PGPASSWORD and PGDATABASE.
apiVersion: baton.run/v1alpha1
kind: TaskTemplate
metadata:
  name: postgres-dump
spec:
  description: Dumps a PostgreSQL database into the Task's workspace, and removes the oldest dumps
  params:
    POSTGRES_VERSION: {description: "The server's major version, which picks the image", pattern: "[0-9]+"}
    SERIES: {description: The start of each dump's name, default: backup, pattern: "[a-z0-9][a-z0-9-]*"}
    KEEP: {description: How many dumps of the series stay, default: "7", pattern: "[1-9][0-9]{0,5}"}
  defaults: {image: "postgres:$(POSTGRES_VERSION)"}
  commands:
    - name: dump
      retry: {limit: 2, backoff: 1m}
      script: |
        cd /workspace
        file=$SERIES.$(date -u +%Y%m%dT%H%M%SZ).dump
        pg_dump --format custom --file "$SERIES.partial"
        mv "$SERIES.partial" "$file"
        echo "$file" > "$BATON_OUTPUTS/file"
      outputs: [{name: file, public: true}]
    - name: prune
      dependsOn: [dump]
      script: |
        cd /workspace
        ls -r "$SERIES".*.dump | tail -n +$((KEEP + 1)) | while read -r file; do rm -v "$file"; done
