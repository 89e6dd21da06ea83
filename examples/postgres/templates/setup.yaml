# The server's pod waits for this Secret. IfMissing keeps the password through upgrades and reinstalls.
apiVersion: baton.run/v1alpha1
kind: Task
metadata:
  name: {{ .Release.Name }}-admin
spec:
  trigger: Once
  commands:
    - name: password
      image: {{ .Values.image }}
      script: head -c 24 /dev/urandom | base64 > "$BATON_OUTPUTS/PGPASSWORD"
      outputs: [{name: PGPASSWORD}]
      publish: [{secret: {{ .Release.Name }}-admin, update: IfMissing}]
---
# Makes the application's user and database, and a Secret with all that a client needs.
apiVersion: baton.run/v1alpha1
kind: Task
metadata:
  name: {{ .Release.Name }}-database
spec:
  dependsOn:
    - object: {apiVersion: apps/v1, kind: StatefulSet, name: {{ .Release.Name }}-postgres}
  params: {NAME: {{ quote .Release.Name }}, PGPORT: {{ quote .Values.port }}}
  defaults:
    image: {{ .Values.image }}
    env: [{name: PGHOST, value: {{ .Release.Name }}-postgres}]
  commands:
    - name: password
      script: head -c 24 /dev/urandom | base64 > "$BATON_OUTPUTS/PGPASSWORD"
      outputs: [{name: PGPASSWORD}]
      publish: [{secret: {{ .Release.Name }}-database, update: IfMissing}]
    - name: user
      inputs:
        - {name: PGPASSWORD, output: {task: {{ .Release.Name }}-admin, command: password, name: PGPASSWORD}}
        - {name: PASSWORD, output: {command: password, name: PGPASSWORD}}
      script: |
        psql -U postgres -v ON_ERROR_STOP=1 -v name="$NAME" <<'SQL'
        \getenv password PASSWORD
        SELECT format('CREATE USER %I CREATEDB', :'name') WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = :'name') \gexec
        ALTER USER :"name" PASSWORD :'password';
        SELECT format('CREATE DATABASE %I OWNER %1$I', :'name') WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'name') \gexec
        SQL
        cd "$BATON_OUTPUTS"
        echo "$PGHOST" > PGHOST
        echo "$PGPORT" > PGPORT
        echo "$NAME" | tee PGUSER > PGDATABASE
      # The server's name may take a moment to resolve, and every statement is safe to repeat.
      retry: {limit: 3}
      outputs: [{name: PGHOST}, {name: PGPORT}, {name: PGUSER}, {name: PGDATABASE}]
      publish: [{secret: {{ .Release.Name }}-database}]
