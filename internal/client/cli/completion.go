package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// completionTimeout keeps the Tab key from hanging on a cluster that does not answer.
const completionTimeout = 5 * time.Second

// candidates are the words that may stand somewhere on a command line.
type candidates func(context.Context) ([]string, error)

func (c candidates) complete(command *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	words, _ := c(ctx) // a shell has no place to show the error
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool {
		return !strings.HasPrefix(word, typed) || escape(word) != word
	}), cobra.ShellCompDirectiveNoFileComp
}

func completeFlag(command *cobra.Command, flag string, words candidates) {
	utilruntime.Must(command.RegisterFlagCompletionFunc(flag, words.complete))
}

func firstArgument(words candidates) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return words.complete(command, args, typed)
	}
}

func choices(words ...string) candidates {
	return func(context.Context) ([]string, error) { return words, nil }
}

// online connects before it asks the management cluster for the words.
func (s *session) online(words candidates) candidates {
	return func(ctx context.Context) ([]string, error) {
		if err := s.connect(); err != nil {
			return nil, err
		}
		return words(ctx)
	}
}

func (s *session) completeContexts(context.Context) ([]string, error) {
	config, err := s.flags.ToRawKubeConfigLoader().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), err
}

func (s *session) completeNamespaces(ctx context.Context) ([]string, error) {
	return namesIn(ctx, s.project.Objects.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")))
}

func (s *session) completeClusters(ctx context.Context) ([]string, error) {
	return namesIn(ctx, s.project.Objects.Resource(jobs.ClusterResource).Namespace(s.project.Name))
}

func (s *session) completeUnresolved(ctx context.Context) (names []string, err error) {
	all, err := s.serviceDispositions(ctx)
	for _, d := range all {
		if d.Status.Unresolved() {
			names = append(names, d.Name, d.Spec.Project.Name+"/"+d.Spec.Service.Name)
		}
	}
	return names, err
}

func (s *session) completePlans(ctx context.Context) ([]string, error) {
	return namesIn(ctx, s.project.Objects.Resource(v1alpha1.SchemeGroupVersion.WithResource("managedserviceplans")))
}

func (s *session) completeOfferings(ctx context.Context) ([]string, error) {
	return namesIn(ctx, s.project.Objects.Resource(v1alpha1.SchemeGroupVersion.WithResource("serviceofferings")))
}

func (s *session) completeServices(ctx context.Context) ([]string, error) {
	return namesIn(ctx, s.project.Objects.Resource(v1alpha1.SchemeGroupVersion.WithResource("managedservices")).Namespace(s.project.Name))
}

func namesIn(ctx context.Context, resource dynamic.ResourceInterface) ([]string, error) {
	found, err := resource.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, item := range found.Items {
		names = append(names, item.GetName())
	}
	return names, nil
}
