# Apply this last, once the hub is ready. Set spec.caBundle to the authority
# that signed the hub's certificate for servicehub.kube-dc-services.svc.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.services.kube-dc.com
spec:
  group: services.kube-dc.com
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service:
    name: servicehub
    namespace: kube-dc-services
    port: 443
