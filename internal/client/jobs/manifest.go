package jobs

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Manifests returns what can be applied at once, as it would be kept in Git. The steps that are left need the effect of an earlier one, or are deletes.
func (j *Job) Manifests() (manifests []runtime.Object, left []Step, err error) {
	for i, step := range j.Steps {
		if step.manifest == nil {
			return manifests, j.Steps[i:], nil
		}
		manifest, err := step.forGit()
		if err != nil {
			return nil, nil, err
		}
		if manifests = append(manifests, manifest); step.gate {
			return manifests, j.Steps[i+1:], nil
		}
	}
	return manifests, nil, nil
}

// YAML returns the Manifests, and then the steps that are left as comments. Applying all steps at once would do something else than the job does.
func (j *Job) YAML() (string, error) {
	manifests, left, err := j.Manifests()
	if err != nil {
		return "", err
	}
	documents := make([]string, len(manifests))
	for i, manifest := range manifests {
		if documents[i], err = yamlOf(manifest); err != nil {
			return "", err
		}
	}
	text := strings.Join(documents, "---\n")
	for _, step := range left {
		comment := "Then, in a step of its own: " + step.String() + "\n"
		if step.manifest != nil {
			manifest, err := step.forGit()
			if err != nil {
				return "", err
			}
			document, err := yamlOf(manifest)
			if err != nil {
				return "", err
			}
			comment += document
		}
		for line := range strings.Lines(comment) {
			text += "# " + line
		}
	}
	return text, nil
}

func yamlOf(manifest runtime.Object) (string, error) {
	document, err := yaml.Marshal(manifest)
	return string(document), err
}

// forGit returns the step's object without its status, and without the metadata that a server sets.
func (s Step) forGit() (*unstructured.Unstructured, error) {
	object := s.manifest
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
	if err != nil {
		return nil, err
	}
	whole, manifest := &unstructured.Unstructured{Object: fields}, &unstructured.Unstructured{Object: map[string]any{"spec": fields["spec"]}}
	if kind := whole.GroupVersionKind(); kind.Empty() || kind.Group == v1alpha1.GroupName {
		// The typed client drops the kind. In our kinds an empty object means nothing.
		manifest.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(reflect.TypeOf(object).Elem().Name()))
		dropEmptyObjects(manifest.Object)
	} else {
		manifest.SetGroupVersionKind(kind)
	}
	manifest.SetNamespace(whole.GetNamespace())
	manifest.SetName(whole.GetName())
	manifest.SetLabels(whole.GetLabels())
	annotations := whole.GetAnnotations()
	if delete(annotations, corev1.LastAppliedConfigAnnotation); len(annotations) > 0 {
		manifest.SetAnnotations(annotations)
	}
	if s.clearsProtection {
		err = unstructured.SetNestedField(manifest.Object, false, "spec", "deletionProtection")
	}
	return manifest, err
}

func dropEmptyObjects(fields map[string]any) {
	maps.DeleteFunc(fields, func(_ string, value any) bool {
		object, isObject := value.(map[string]any)
		dropEmptyObjects(object)
		return isObject && len(object) == 0
	})
}

// patcher is the part of a typed client that patches.
type patcher[T any] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// patchChanges sends the changes from before to after. The patch includes the UID, so it fails on an object that has been recreated meanwhile.
func patchChanges[T interface {
	metav1.Object
	DeepCopy() T
}](ctx context.Context, client patcher[T], before, after T, dryRun []string) error {
	before = before.DeepCopy()
	before.SetUID("")
	from, err := json.Marshal(before)
	if err != nil {
		return err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return err
	}
	patch, err := jsonpatch.CreateMergePatch(from, to)
	if err == nil {
		_, err = client.Patch(ctx, before.GetName(), types.MergePatchType, patch, patchOptions(dryRun))
	}
	return err
}

func createOptions(dryRun []string) metav1.CreateOptions {
	return metav1.CreateOptions{FieldManager: FieldManager, DryRun: dryRun}
}

func patchOptions(dryRun []string) metav1.PatchOptions {
	return metav1.PatchOptions{FieldManager: FieldManager, DryRun: dryRun}
}

// deleteOptions make a delete fail on an object that has been recreated meanwhile.
func deleteOptions(object metav1.Object, dryRun []string) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(object.GetUID())), DryRun: dryRun}
}
