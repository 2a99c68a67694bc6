package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A Release is an image, and the version that its tag starts with.
type Release struct {
	Image, Version string
	numbers        []int
}

func releaseOf(image string) Release {
	const mostNumbers = 3
	r := Release{Image: image, Version: family.TaggedVersion(image, mostNumbers)}
	for part := range strings.SplitSeq(r.Version, ".") {
		number, _ := strconv.Atoi(part) // A tag without a version sorts first.
		r.numbers = append(r.numbers, number)
	}
	return r
}

// Major is the major version.
func (r Release) Major() int { return r.numbers[0] }

func (r Release) compare(other Release) int { return slices.Compare(r.numbers, other.numbers) }

// Upgrades returns the offering's releases that are newer than the service's, oldest first. The offering may be nil.
func Upgrades(service *Service, offering *v1alpha1.ServiceOffering) (newer []Release) {
	if offering == nil || service.Status.EffectiveConfiguration == nil {
		return nil
	}
	running := releaseOf(service.Status.EffectiveConfiguration.Image)
	for _, image := range offering.Spec.Images {
		if r := releaseOf(image); r.compare(running) > 0 {
			newer = append(newer, r)
		}
	}
	slices.SortStableFunc(newer, Release.compare)
	return newer
}

// Upgrade works out a move to a version such as 18 or 17.12, or to an image. Without one it
// takes the newest release of the service's major version.
func (p Project) Upgrade(ctx context.Context, service *Service, to string, inWindow bool) (*Job, error) {
	configuration, err := configurationOf(service)
	if err != nil {
		return nil, err
	}
	offering, err := p.Offering(ctx, service.Spec.PlanRef.Name)
	if err != nil {
		return nil, err
	}
	running := releaseOf(configuration.Image)
	target, err := chooseRelease(running, offering, strings.TrimSpace(to))
	if err != nil {
		return nil, err
	}
	if target.Image == running.Image {
		outcome := fmt.Sprintf("Service %s already runs %s.", service.Name, running.Version)
		if newer := Upgrades(service, offering); len(newer) > 0 {
			outcome += " Its plan also offers " + List(namesOf(newer, func(r Release) string { return r.Version })) + "."
		}
		return &Job{Title: "Upgrade " + service.Name, Outcome: outcome}, checkInEffect(service)
	}
	r := OperationRequest{Type: v1alpha1.OperationMinorUpgrade, Parameters: v1alpha1.OperationParameters{ImageName: target.Image}, InWindow: inWindow}
	if target.Major() > running.Major() {
		r.Type = v1alpha1.OperationMajorUpgrade
	}
	job := p.Operate(service, r)
	if job.Title = fmt.Sprintf("Upgrade %s from %s to %s", service.Name, running.Version, target.Version); !inWindow {
		job.Outcome = fmt.Sprintf("Service %s runs %s.", service.Name, target.Version)
	}
	return job, nil
}

// chooseRelease takes the newest release of a version. It goes back only to a release that is named in full.
func chooseRelease(running Release, offering *v1alpha1.ServiceOffering, to string) (Release, error) {
	if strings.ContainsAny(to, ":/") {
		return releaseOf(to), nil
	}
	if offering == nil {
		return Release{}, BadInput("to", "must be a whole image name, because the service's plan is no longer published")
	}
	to = cmp.Or(strings.TrimPrefix(to, "v"), strconv.Itoa(running.Major()))
	// The running release comes first, so that it wins over another image of the same version.
	releases := []Release{running}
	for _, image := range offering.Spec.Images {
		releases = append(releases, releaseOf(image))
	}
	versions := Union(namesOf(releases, func(r Release) string { return r.Version }))
	if releases = slices.DeleteFunc(releases, func(r Release) bool { return !strings.HasPrefix(r.Version+".", to+".") }); len(releases) == 0 {
		return Release{}, BadInput("to", "must be one of %s, or their major version", List(versions))
	}
	return slices.MaxFunc(releases, Release.compare), nil
}
