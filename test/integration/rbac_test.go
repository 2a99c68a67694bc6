package integration

import (
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

var (
	readVerbs = []string{"get", "list", "watch"}
	allVerbs  = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
)

// servedResources comes from discovery, so that tests cover kinds added later.
func servedResources(t *testing.T, e *env) []metav1.APIResource {
	t.Helper()
	list, err := e.kube.Discovery().ServerResourcesForGroupVersion(v1alpha1.SchemeGroupVersion.String())
	check(t, err)
	if len(list.APIResources) == 0 {
		t.Fatal("the hub serves nothing")
	}
	return list.APIResources
}

func (c clients) may(t *testing.T, verb, group, resource, namespace string) bool {
	t.Helper()
	resource, subresource, _ := strings.Cut(resource, "/")
	review, err := c.kube.AuthorizationV1().SelfSubjectAccessReviews().Create(t.Context(), &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: verb, Group: group, Resource: resource, Subresource: subresource, Namespace: namespace,
		}},
	}, metav1.CreateOptions{})
	check(t, err)
	return review.Status.Allowed
}

func TestProjectRolesHaveExactlyTheirRights(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	own, other := e.newProject(t), e.newProject(t)
	resources := servedResources(t, e)
	rights := func(grants, services []string) map[string][]string {
		return map[string][]string{
			"servicedataplanegrants": grants,
			"managedservices":        services, "servicebindings": services, "serviceoperations": services,
			"dataplanes": readVerbs, "dispositions": readVerbs, "servicebackups": readVerbs,
		}
	}
	for role, inProject := range map[sandbox.Role]map[string][]string{
		sandbox.Admin:          rights(allVerbs, allVerbs),
		sandbox.Developer:      rights(readVerbs, allVerbs),
		sandbox.ProjectManager: rights(readVerbs, readVerbs),
		sandbox.User:           rights(readVerbs, readVerbs),
	} {
		user := own.as(t, role)
		for _, resource := range resources {
			for _, namespace := range []string{own.name, other.name, sandbox.HubNamespace, metav1.NamespaceAll} {
				for _, verb := range allVerbs {
					want := namespace == own.name && slices.Contains(inProject[resource.Name], verb) ||
						resource.Name == "serviceofferings" && slices.Contains(readVerbs, verb) ||
						resource.Name == "serviceprojects" && (verb == "get" || verb == "list")
					if got := user.may(t, verb, v1alpha1.GroupName, resource.Name, namespace); got != want {
						t.Errorf("may %s %s %s in %q: got %t", role, verb, resource.Name, namespace, got)
					}
				}
			}
		}
	}
}

func TestOnlyAnAdminGivesAndWithdrawsConsent(t *testing.T) {
	t.Parallel()
	p := sharedEnv(t).newProject(t)
	manifest := grantManifest("consent", "db", string(uuid.NewUUID()))
	admin, developer := p.kubectl(sandbox.Admin), p.kubectl(sandbox.Developer)

	developer.stdin(manifest).fails(t, "Forbidden", "create", "-f", "-")
	admin.stdin(manifest).run(t, "create", "-f", "-")
	developer.fails(t, "Forbidden", "delete", "servicedataplanegrant", "consent")
	admin.fails(t, "Forbidden", "patch", "servicedataplanegrant", "consent", "--subresource=status", "--type=merge", "-p", `{"status":{"phase":"Bound"}}`)
	admin.fails(t, "Forbidden", "get", "servicedataplanes")
	admin.fails(t, "Forbidden", "get", "servicedispositions", "-n", sandbox.HubNamespace)
	admin.run(t, "delete", "servicedataplanegrant", "consent")
}

func TestGrantNeedsTheDisclosureAndNeverChanges(t *testing.T) {
	t.Parallel()
	admin := sharedEnv(t).newProject(t).kubectl(sandbox.Admin)
	manifest := grantManifest("consent", "db", string(uuid.NewUUID()))
	undisclosed, _, _ := strings.Cut(manifest, "  disclosure:")

	admin.stdin(undisclosed).fails(t, "spec.disclosure", "create", "-f", "-")
	admin.stdin(undisclosed+"  disclosure: Yes please").fails(t, string(v1alpha1.DisclosureProjectCredentials), "create", "-f", "-")
	admin.fails(t, "NotFound", "get", "servicedataplanegrant", "consent")

	admin.stdin(manifest).run(t, "create", "-f", "-")
	for field, patch := range map[string]string{
		"spec.families":   `{"spec":{"families":["postgresql","valkey"]}}`,
		"spec.kdcCluster": `{"spec":{"kdcCluster":{"name":"another"}}}`,
		"spec.disclosure": `{"spec":{"disclosure":null}}`,
	} {
		admin.fails(t, field, "patch", "servicedataplanegrant", "consent", "--type=merge", "-p", patch)
	}
}

func TestReportsNeedARoleOfTheirOwn(t *testing.T) {
	t.Parallel()
	e := sharedEnv(t)
	for role, reads := range map[string]string{"servicehub:operator": "servicedataplanes", "servicehub:report-reader": "servicedataplanereports"} {
		name := uniqueName(t)
		_, err := e.kube.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
		}, metav1.CreateOptions{})
		check(t, err)
		config, err := e.UserConfig(name)
		check(t, err)
		user := newClients(t, config)
		eventually(t, role+" reads "+reads, func() error {
			return user.hub.RESTClient().Get().Resource(reads).Do(t.Context()).Error()
		})
		for _, resource := range []string{"servicedataplanes", "servicedataplanereports"} {
			if resource != reads && user.may(t, "list", v1alpha1.GroupName, resource, "") {
				t.Errorf("%s may list %s", role, resource)
			}
		}
	}
}

func TestHubCanReadButNeverWriteAKdcCluster(t *testing.T) {
	t.Parallel()
	config := sharedEnv(t).OperatorConfig()
	config.Impersonate.UserName = "system:serviceaccount:" + sandbox.HubNamespace + ":servicehub"
	hub := newClients(t, config)
	for _, verb := range allVerbs {
		for group, resource := range map[string]string{crds.KdcCluster.Group: "kdcclusters", "": "secrets"} {
			if got := hub.may(t, verb, group, resource, "some-project"); got != slices.Contains(readVerbs, verb) {
				t.Errorf("may the hub %s %s: got %t", verb, resource, got)
			}
		}
	}
}
