package v1alpha1

// What a restore of the hub's etcd leaves behind.
const (
	// ReasonHubRestored is the reason of a failed operation, the cause of an
	// outcome, and the reason of Events.
	ReasonHubRestored = "HubRestored"
	// LabelConfirmAfterRestore marks a grant that may have been withdrawn after
	// the snapshot. Whoever confirms the grant removes the label.
	LabelConfirmAfterRestore = GroupName + "/confirm-after-restore"
)
