apiVersion: services.kube-dc.com/v1alpha1
kind: ServiceOperation
metadata: {name: "${NAME}"}
spec:
  serviceRef: {name: "${SERVICE}"}
  serviceUID: ${UID}
  type: ${TYPE}
  idempotencyKey: ${NAME}
  ${DETAILS}
