package kubedc

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LabelProject marks a namespace as a Kube-DC Project, whatever its value.
const LabelProject = "kube-dc.com/project"

// Project is a Project's namespace. The zero value is a namespace that does not exist.
type Project struct {
	Name string
	UID  types.UID
	// Labels may be shared with the cache: do not change them.
	Labels    map[string]string
	CreatedAt time.Time
	// DeletedAt is when the namespace began to terminate.
	DeletedAt *time.Time
}

// ParseProject returns the zero Project for a nil namespace.
func ParseProject(namespace *corev1.Namespace) Project {
	if namespace == nil {
		return Project{}
	}
	project := Project{Name: namespace.Name, UID: namespace.UID, Labels: namespace.Labels, CreatedAt: namespace.CreationTimestamp.Time}
	if namespace.DeletionTimestamp != nil {
		project.DeletedAt = new(namespace.DeletionTimestamp.Time)
	}
	return project
}

// HasProjectLabel is false for an ordinary namespace.
func (p Project) HasProjectLabel() bool {
	_, labelled := p.Labels[LabelProject]
	return labelled
}
