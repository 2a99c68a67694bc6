apiVersion: services.kube-dc.com/v1alpha1
kind: ServiceOperation
metadata:
  name: billing-db-grow
spec:
  serviceRef:
    name: billing-db
  # kubectl get managedservice billing-db -o jsonpath='{.metadata.uid}'
  serviceUID: 00000000-0000-0000-0000-000000000000
  type: ExpandStorage
  idempotencyKey: grow-to-40gi
  parameters:
    size: 40Gi
  execution:
    window: Immediate
