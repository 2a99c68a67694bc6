# Bind these roles in a Project's namespace. Each lists all of its rules, because
# Kube-DC's Project roles do not aggregate. The labels are for clusters that use
# the standard admin, edit and view roles. None of them can write a status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicehub:project-admin
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [services.kube-dc.com]
  resources: [servicedataplanegrants, managedservices, servicebindings, serviceoperations, servicebackups, dataplanes, dispositions]
  verbs: [get, list, watch]
- apiGroups: [services.kube-dc.com]
  resources: [servicedataplanegrants, managedservices, servicebindings, serviceoperations]
  verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicehub:project-developer
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [services.kube-dc.com]
  resources: [servicedataplanegrants, managedservices, servicebindings, serviceoperations, servicebackups, dataplanes, dispositions]
  verbs: [get, list, watch]
- apiGroups: [services.kube-dc.com]
  resources: [managedservices, servicebindings, serviceoperations]
  verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: servicehub:project-reader
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [services.kube-dc.com]
  resources: [servicedataplanegrants, managedservices, servicebindings, serviceoperations, servicebackups, dataplanes, dispositions]
  verbs: [get, list, watch]
