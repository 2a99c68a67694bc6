apiVersion: services.kube-dc.com/v1alpha1
kind: ServiceBinding
metadata: {name: "${NAME}"}
spec:
  serviceRef: {name: "${SERVICE}"}
  role: ${ROLE}
  consumer: {kind: ServiceAccount, name: shop, namespace: shop}
