package postgresql

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestStorageIsWhatTheSmallestVolumeReallyHas(t *testing.T) {
	claim := func(capacity string) (c corev1.PersistentVolumeClaim) {
		c.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("20Gi")}
		if capacity != "" {
			c.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(capacity)}
		}
		return c
	}
	leaving := claim("10Gi")
	leaving.DeletionTimestamp = new(metav1.Now())
	type claims = []corev1.PersistentVolumeClaim
	for name, c := range map[string]struct {
		claims claims
		want   int64
	}{
		"no volume":             {nil, 0},
		"all have grown":        {claims{claim("20Gi"), claim("20Gi")}, 20 << 30},
		"one is yet to grow":    {claims{claim("20Gi"), claim("10Gi")}, 10 << 30},
		"one is not bound":      {claims{claim("20Gi"), claim("")}, 0},
		"the small one is gone": {claims{claim("20Gi"), leaving}, 20 << 30},
	} {
		if got := smallestVolume(c.claims); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestAPodIsOutdatedUntilItHasTheClustersSizeAndVersion(t *testing.T) {
	desired := render(t, revision(""))
	for _, c := range []struct {
		container, image, cpu, memory string
		want                          bool
	}{
		{"postgres", desired.Spec.ImageName, "0.5", "1024Mi", false},
		{"postgres", "mirror.example.com/postgresql:17.6-system-trixie", "500m", "1Gi", false},
		{"postgres", "postgresql:17.5", "500m", "1Gi", true},
		{"postgres", desired.Spec.ImageName, "1", "1Gi", true},
		{"postgres", desired.Spec.ImageName, "500m", "2Gi", true},
		{"initdb", "postgresql:17.5", "1", "2Gi", false},
	} {
		limits := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(c.cpu), corev1.ResourceMemory: resource.MustParse(c.memory)}
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: c.container, Image: c.image, Resources: corev1.ResourceRequirements{Limits: limits}},
		}}}
		if got := outdated(pod, desired); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
