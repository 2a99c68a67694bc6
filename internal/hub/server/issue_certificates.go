package server

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/internal/hub/certificates"
)

func issueCertificatesCommand(ctx context.Context) *cobra.Command {
	var namespace string
	var issuer certificates.Issuer
	command := &cobra.Command{
		Use:   "issue-certificates AUTHORITIES",
		Short: "Create the Secrets of missing authorities and certificates, from a pod",
		Long: "Creates the Secrets of missing authorities and certificates, from a pod. It never replaces an authority.\n" +
			"AUTHORITIES is YAML or JSON, such as {my-ca: {my-server: [host.example.com], my-client: []}}. Each key names a Secret.",
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			var authorities certificates.Authorities
			if err := yaml.UnmarshalStrict([]byte(args[0]), &authorities); err != nil {
				return fmt.Errorf("cannot read AUTHORITIES: %w", err)
			}
			config, err := rest.InClusterConfig()
			if err != nil {
				return err
			}
			client, err := corev1client.NewForConfig(config)
			if err != nil {
				return err
			}
			issuer.Secrets = client.Secrets(namespace)
			return issuer.Ensure(ctx, authorities, time.Now())
		},
	}
	command.Flags().StringVar(&namespace, "namespace", defaultHubNamespace, "Namespace of the Secrets.")
	command.Flags().StringToStringVar(&issuer.Annotations, "annotation", nil, "Annotation for every Secret, new or not, as KEY=VALUE.")
	return command
}
