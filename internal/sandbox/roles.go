package sandbox

import (
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// Role is one of Kube-DC's Project roles.
type Role string

// The roles of every Project.
const (
	Admin          Role = "admin"
	Developer      Role = "developer"
	ProjectManager Role = "project-manager"
	User           Role = "user"
)

// Roles lists them, the strongest first.
var Roles = []Role{Admin, Developer, ProjectManager, User}

// Context returns the name of this role's kubeconfig context in a Project.
func (r Role) Context(project string) string { return project + "-" + string(r) }

func (r Role) group(project string) string { return project + ":" + string(r) }

const rbacGroup = "rbac.authorization.k8s.io"

var (
	look  = []string{"get", "list"}
	read  = []string{"get", "list", "watch"}
	write = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
)

// kubeDCRights is what Kube-DC lets each role do outside our API group.
var kubeDCRights = []struct {
	group     string
	resources []string
	verbs     map[Role][]string
}{
	{crds.KdcCluster.Group, []string{"kdcclusters"}, map[Role][]string{Admin: write, Developer: write, ProjectManager: read, User: look}},
	{crds.CAPICluster.Group, []string{"clusters"}, map[Role][]string{Admin: write, Developer: read, ProjectManager: read, User: look}},
	{crds.BucketClaim.Group, []string{"objectbucketclaims"}, map[Role][]string{Admin: write, Developer: write, ProjectManager: read, User: look}},
	{"", []string{"secrets"}, map[Role][]string{Admin: write, Developer: look, ProjectManager: look}},
	{"", []string{"configmaps", "services"}, map[Role][]string{Admin: write, Developer: write, ProjectManager: read, User: look}},
	{"", []string{"events", "pods", "resourcequotas"}, map[Role][]string{Admin: read, Developer: read, ProjectManager: read, User: look}},
	{rbacGroup, []string{"roles", "rolebindings"}, map[Role][]string{Admin: write}},
}

// shippedRoles maps each role to its ClusterRole in artifacts/chart/files/roles.
var shippedRoles = map[Role]string{
	Admin:          "servicehub:project-admin",
	Developer:      "servicehub:project-developer",
	ProjectManager: "servicehub:project-reader",
	User:           "servicehub:project-reader",
}

func (r Role) objects(project string) []*kube.Object {
	var rules []kube.Fields
	for _, right := range kubeDCRights {
		if verbs := right.verbs[r]; verbs != nil {
			rules = append(rules, kube.Fields{"apiGroups": []string{right.group}, "resources": right.resources, "verbs": verbs})
		}
	}
	name := string(r)
	return []*kube.Object{
		rbacKind("Role").New(project, name, kube.Fields{"rules": rules}),
		groupBinding(project, name, "Role", name, r.group(project)),
		groupBinding(project, "servicehub-"+name, "ClusterRole", shippedRoles[r], r.group(project)),
	}
}

func rbacKind(kind string) kube.Kind { return kube.Kind{Group: rbacGroup, Version: "v1", Kind: kind} }

// groupBinding binds a group in a namespace, or cluster-wide if that is empty.
func groupBinding(namespace, name, roleKind, roleName, group string) *kube.Object {
	kind := rbacKind("RoleBinding")
	if namespace == "" {
		kind = rbacKind("ClusterRoleBinding")
	}
	return kind.New(namespace, name, kube.Fields{
		"roleRef":  kube.Fields{"apiGroup": rbacGroup, "kind": roleKind, "name": roleName},
		"subjects": []kube.Fields{{"apiGroup": rbacGroup, "kind": "Group", "name": group}},
	})
}
