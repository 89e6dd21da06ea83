# The application's version. It needs the files in migrations/ up to this number.
version: 1
image: postgres:15
port: 5432
storage: 1Gi
