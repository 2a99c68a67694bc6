package signin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/client/console"
	"github.com/servicehub/servicehub/internal/program/version"
)

const providerTimeout = 15 * time.Second

type options struct {
	listen, url                string
	server, serverCA           string
	issuer, issuerCA           string
	clientID, clientSecretFile string
	scopes                     []string
}

// NewCommand returns the command line of the shared console.
func NewCommand() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:           "console",
		Short:         "Serve the web console to the users of an OpenID Connect provider",
		Version:       version.Version,
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE:          func(command *cobra.Command, _ []string) error { return o.run(command.Context()) },
	}
	flags := command.Flags()
	flags.StringVar(&o.listen, "listen", "127.0.0.1:8080", "Address to serve plain HTTP on, behind a proxy that ends TLS.")
	flags.StringVar(&o.url, "url", "", "The address that users open, such as https://databases.example.com. The provider must allow it, with /callback, as a redirect URI.")
	flags.StringVar(&o.server, "server", "https://kubernetes.default.svc", "The management cluster's API server.")
	flags.StringVar(&o.serverCA, "certificate-authority", "", "File of the API server's authority. By default, the system's authorities.")
	flags.StringVar(&o.issuer, "oidc-issuer-url", "", "The provider's issuer. The API server must trust it.")
	flags.StringVar(&o.issuerCA, "oidc-ca-file", "", "File of the provider's authority. By default, the system's authorities.")
	flags.StringVar(&o.clientID, "oidc-client-id", "", "The console's client at the provider. The API server must accept it as an audience.")
	flags.StringVar(&o.clientSecretFile, "oidc-client-secret-file", "", "File of the client's secret. A public client has none.")
	flags.StringSliceVar(&o.scopes, "oidc-scopes", []string{"profile", "email"}, "Scopes to ask for beside openid.")
	for _, name := range []string{"url", "oidc-issuer-url", "oidc-client-id"} {
		utilruntime.Must(command.MarkFlagRequired(name))
	}
	return command
}

func (o options) run(ctx context.Context) error {
	config, err := o.config()
	if err != nil {
		return err
	}
	gate, err := New(ctx, config)
	if err != nil {
		return err
	}
	pages, err := console.New(console.Config{Hosts: []string{config.URL.Host}, Gate: gate, PublicAssets: true})
	if err != nil {
		return err
	}
	// A kubelet's probe has the pod's address as its host.
	routes := http.NewServeMux()
	routes.Handle("/", pages)
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return err
	}
	klog.InfoS("Serving the console", "address", listener.Addr(), "url", config.URL)
	return console.Serve(ctx, listener, routes)
}

func (o options) config() (config Config, err error) {
	config = Config{Issuer: o.issuer, ClientID: o.clientID, Scopes: o.scopes, APIServer: &rest.Config{Host: o.server, TLSClientConfig: rest.TLSClientConfig{CAFile: o.serverCA}}}
	if config.URL, err = parseURL(o.url); err != nil {
		return config, fmt.Errorf("--url %q: %w", o.url, err)
	}
	if !strings.HasPrefix(o.server, "https://") || !strings.HasPrefix(o.issuer, "https://") {
		return config, errors.New("--server and --oidc-issuer-url must start with https://, because users' tokens travel there")
	}
	if _, err := rest.TransportFor(config.APIServer); err != nil {
		return config, fmt.Errorf("--certificate-authority: %w", err)
	}
	if config.Provider, err = rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: o.issuerCA}, Timeout: providerTimeout}); err != nil {
		return config, fmt.Errorf("--oidc-ca-file: %w", err)
	}
	if o.clientSecretFile != "" {
		secret, err := os.ReadFile(o.clientSecretFile)
		if err != nil {
			return config, fmt.Errorf("--oidc-client-secret-file: %w", err)
		}
		config.ClientSecret = strings.TrimSpace(string(secret))
	}
	return config, nil
}

// parseURL returns the address as a browser spells it in the Host header.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return nil, err
	}
	address, _ := netip.ParseAddr(u.Hostname())
	switch {
	case u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || u.Hostname() != "localhost" && !address.IsLoopback()):
		return nil, errors.New("must start with https://, unless its host is on loopback")
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.User != nil:
		return nil, errors.New("must have no path: the console needs a host name of its own")
	}
	return &url.URL{Scheme: u.Scheme, Host: strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"https": ":443", "http": ":80"}[u.Scheme])}, nil
}
