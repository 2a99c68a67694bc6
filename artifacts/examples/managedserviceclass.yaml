apiVersion: services.kube-dc.com/v1alpha1
kind: ManagedServiceClass
metadata:
  name: postgresql-minimal
spec:
  family: postgresql
  revision: "1"
  createOnlyParameters: [database]
  credentialInputs: [backup.store]
  parameterSchema:
    type: object
    additionalProperties: false
    properties:
      database:
        type: string
        pattern: "^[a-z_][a-z0-9_]*$"
        maxLength: 63
