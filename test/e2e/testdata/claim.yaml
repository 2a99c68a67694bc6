apiVersion: objectbucket.io/v1alpha1
kind: ObjectBucketClaim
metadata: {name: db-backups}
spec: {storageClassName: ceph-bucket, bucketName: acme-prod-db-backups}
