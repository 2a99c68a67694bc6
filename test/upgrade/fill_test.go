//go:build upgrade

package upgrade

import (
	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Between them, these Projects have a service in every phase that lasts. Placing is over within one reconcile.

const unapprovedOperation = "unapproved"

func (i *installation) fillLiveProject() *project {
	p := i.addProject("live")
	// The plan's images are pinned with each service, so a second one must be there first.
	const nextImage = "ghcr.io/cloudnative-pg/postgresql:17.7-system-trixie"
	p.kubectl("patch", "managedserviceplan", devPlan, "--type=json", `--patch=[{"op": "add", "path": "/spec/allowedImages/-", "value": "`+nextImage+`"}]`)
	p.await("managedserviceplan", devPlan, "2", "{.status.observedGeneration}")

	p.addSeededService("single", devPlan, v1alpha1.DeletionDelete)
	p.operate("single", "RotateCredentials", "parameters: {role: owner}")
	p.operate("single", "ExpandStorage", "parameters: {size: 12Gi}")
	p.operate("single", "Backup", "")
	p.restore("single", "copy", devPlan)
	p.kubectl("patch", "managedservice", "copy", "--type=merge",
		`--patch={"metadata": {"annotations": {"`+v1alpha1.AnnotationConfirmDelete+`": "copy"}}, "spec": {"deletionPolicy": "Delete"}}`)
	p.addOperation(unapprovedOperation, "single", "MinorUpgrade", "parameters: {imageName: '"+nextImage+"'}")
	p.await("serviceoperation", unapprovedOperation, string(v1alpha1.OperationAwaitingApproval), "{.status.phase}")
	p.addSeededService("replicated", haPlan, v1alpha1.DeletionRetain)

	p.addSeededService("retained", haPlan, v1alpha1.DeletionRetain)
	p.addSeededService("destroyed", haPlan, v1alpha1.DeletionSnapshotAndDelete)
	p.kubectl("delete", "managedservice", "retained", "destroyed")
	p.awaitOutcome("retained", v1alpha1.OutcomeRetained)
	p.awaitOutcome("destroyed", v1alpha1.OutcomeDestroyed)

	p.addSeededService("lost", devPlan, v1alpha1.DeletionDelete)
	p.kubectl("--context="+p.cluster.Context(), "delete", "clusters.postgresql.cnpg.io", "--all",
		"--namespace="+p.kubectl("get", "managedservice", "lost", "--output=jsonpath={.status.instanceNamespace}"))
	p.awaitPhase("lost", v1alpha1.ServiceFailed)

	// The plan has three slots.
	p.addService("queued", devPlan, v1alpha1.DeletionDelete)
	p.awaitPhase("queued", v1alpha1.ServiceRejected)
	p.create("ManagedService", "name: rejected", "classRef: {name: postgresql}, planRef: {name: "+devPlan+"}, storage: {size: 5Ti}")
	p.awaitPhase("rejected", v1alpha1.ServiceRejected)
	return p
}

// troubledProjects each have a service "db", and are named after what is the matter with their cluster.
type troubledProjects struct{ retired, slow, cut, revoking, lost *project }

func (i *installation) fillTroubledProjects() (all troubledProjects) {
	withService := func(name string) *project {
		p := i.addProject(name)
		p.addSeededService("db", devPlan, v1alpha1.DeletionDelete)
		return p
	}

	all.retired = withService("retired")
	i.check(i.RestartHub(i.t.Context(), "--revocation-grace=0s"))
	all.retired.withdraw()
	all.retired.awaitPhase("db", v1alpha1.ServiceRetained)
	all.retired.await("dataplane", all.retired.plane(), string(v1alpha1.RemoteReleaseReleased), "{.status.remoteRelease.state}")
	i.check(i.RestartHub(i.t.Context()))

	all.slow = i.addProject("slow")
	all.slow.cluster.Engine.SetPaused(true)
	all.slow.addService("db", devPlan, v1alpha1.DeletionDelete)
	all.slow.awaitPhase("db", v1alpha1.ServiceProvisioning)

	all.cut = withService("cut")
	all.cut.addSeededService("leaving", devPlan, v1alpha1.DeletionDelete)
	i.check(all.cut.cluster.SetNetworkFault(i.t.Context(), network.Refuse))
	all.cut.awaitRegistration(v1alpha1.RegistrationSuspended)
	all.cut.kubectl("delete", "managedservice", "leaving", "--wait=false")
	all.cut.awaitPhase("leaving", v1alpha1.ServiceDeleting)
	all.cut.awaitPhase("db", v1alpha1.ServiceDegraded)
	all.cut.addService("arriving", haPlan, v1alpha1.DeletionDelete)
	all.cut.awaitPhase("arriving", v1alpha1.ServicePending)

	all.revoking = withService("revoking")
	all.revoking.withdraw()
	all.revoking.awaitRegistration(v1alpha1.RegistrationRevoking)
	all.revoking.awaitPhase("db", v1alpha1.ServiceDegraded)

	all.lost = withService("lost")
	all.lost.kubectl("patch", "servicedataplane", all.lost.plane(), "--type=merge", `--patch={"spec": {"declareLost": "it burnt"}}`)
	all.lost.awaitOutcome("db", v1alpha1.OutcomeRemoteOutcomeUnknown)
	all.lost.awaitPhase("db", v1alpha1.ServiceRetained)
	return all
}
