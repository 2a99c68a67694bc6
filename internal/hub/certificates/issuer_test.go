package certificates

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/servicehub/servicehub/test/apitest"
)

func secretsOf(t *testing.T, issuer Issuer) map[string]*corev1.Secret {
	list, err := issuer.Secrets.List(t.Context(), metav1.ListOptions{})
	apitest.Check(t, err)
	secrets := map[string]*corev1.Secret{}
	for _, secret := range list.Items {
		secrets[secret.Name] = &secret
	}
	return secrets
}

func TestASecondRunChangesOnlyWhatIsMissingOrUnfit(t *testing.T) {
	for name, c := range map[string]struct {
		deleted   []string
		moreHosts []string
		later     time.Duration
		changed   []string
		refusal   string
	}{
		"nothing has happened":              {later: 8 * year},
		"a certificate is deleted":          {deleted: []string{"client"}, changed: []string{"client"}},
		"a host is added":                   {moreHosts: []string{"b.example"}, changed: []string{"server"}},
		"the certificates are about to end": {later: lifetime - renewBefore/2, changed: []string{"client", "server"}},
		"only the authority is deleted":     {deleted: []string{"ca"}, refusal: "put it back"},
		"all are deleted":                   {deleted: []string{"ca", "client", "server"}, changed: []string{"ca", "client", "server"}},
		"one certificate remains":           {deleted: []string{"ca", "client"}, refusal: "put it back"},
	} {
		t.Run(name, func(t *testing.T) {
			issuer, now := Issuer{Secrets: fake.NewClientset().CoreV1().Secrets("hub")}, time.Now()
			hosts := Hosts{"server": {"a.example"}, "client": nil}
			apitest.Check(t, issuer.Ensure(t.Context(), Authorities{"ca": hosts}, now))
			before := secretsOf(t, issuer)
			for _, name := range c.deleted {
				apitest.Check(t, issuer.Secrets.Delete(t.Context(), name, metav1.DeleteOptions{}))
			}

			hosts["server"], issuer.Annotations = append(hosts["server"], c.moreHosts...), map[string]string{"policy": "keep"}
			err := issuer.Ensure(t.Context(), Authorities{"ca": hosts}, now.Add(c.later))
			after := secretsOf(t, issuer)
			if c.refusal != "" {
				if err == nil || !strings.Contains(err.Error(), c.refusal) || after["ca"] != nil {
					t.Errorf("got %v, want no new authority and an error with %q", err, c.refusal)
				}
				return
			}
			apitest.Check(t, err)

			var changed []string
			for _, name := range slices.Sorted(maps.Keys(before)) {
				if !cmp.Equal(before[name].Data, after[name].Data) {
					changed = append(changed, name)
				}
				if after[name].Annotations["policy"] != "keep" {
					t.Errorf("%s lacks the annotation", name)
				}
			}
			if diff := cmp.Diff(c.changed, changed); diff != "" {
				t.Errorf("the changed Secrets (-want +got):\n%s", diff)
			}
			ca, err := parseAuthority(pairIn(after["ca"]))
			apitest.Check(t, err)
			for name := range hosts {
				if !ca.vouchesFor(pairIn(after[name]), hosts[name], now.Add(c.later)) || !bytes.Equal(after[name].Data[caKey], ca.pem) {
					t.Errorf("%s does not fit its authority", name)
				}
			}
		})
	}
}
