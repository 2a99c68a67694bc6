# Each object here is owned by the first.
apiVersion: objectbucket.io/v1alpha1
kind: ObjectBucketClaim
metadata: {name: db-backups, namespace: acme-prod}
spec: {storageClassName: ceph-bucket, bucketName: acme-prod-db-backups}
status: {phase: Bound}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: db-backups, namespace: acme-prod}
data: {BUCKET_NAME: acme-prod-db-backups, BUCKET_HOST: rgw.rook-ceph.svc, BUCKET_PORT: "80"}
---
apiVersion: v1
kind: Secret
metadata: {name: db-backups, namespace: acme-prod}
stringData: {AWS_ACCESS_KEY_ID: e2e, AWS_SECRET_ACCESS_KEY: e2e-secret}
