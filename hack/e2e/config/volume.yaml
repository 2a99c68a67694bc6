apiVersion: v1
kind: PersistentVolume
metadata:
  name: local-@NUMBER@
spec:
  storageClassName: standard
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  local: {path: "@STATE@/volumes/@NUMBER@"}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - {key: kubernetes.io/hostname, operator: In, values: [e2e]}
