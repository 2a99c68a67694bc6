# What the provisioner makes of a bucket claim.
apiVersion: v1
kind: ConfigMap
metadata: {name: db-backups, namespace: acme-prod}
data: {BUCKET_NAME: "${BUCKET}", BUCKET_HOST: rgw.rook-ceph.svc, BUCKET_PORT: "80"}
---
apiVersion: v1
kind: Secret
metadata: {name: db-backups, namespace: acme-prod}
stringData: {AWS_ACCESS_KEY_ID: e2e, AWS_SECRET_ACCESS_KEY: e2e-secret}
