apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-postgres
spec:
  clusterIP: None
  selector: {app: {{ .Release.Name }}-postgres}
  ports: [{port: {{ .Values.port }}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-postgres
spec:
  serviceName: {{ .Release.Name }}-postgres
  selector:
    matchLabels: {app: {{ .Release.Name }}-postgres}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-postgres}
    spec:
      containers:
        - name: postgres
          image: {{ .Values.image }}
          env:
            - {name: PGDATA, value: /data/postgres}
            - {name: PGPORT, value: {{ quote .Values.port }}}
            - {name: POSTGRES_PASSWORD_FILE, value: /admin/PGPASSWORD}
          readinessProbe:
            tcpSocket: {port: {{ .Values.port }}}
            periodSeconds: 2
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: admin, mountPath: /admin}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}-data}}
        - {name: admin, secret: {secretName: {{ .Release.Name }}-admin}}
