package process

import (
	"os"
	"slices"
	"strings"
)

// inheritedEnv drops the settings that would send a child's traffic to the
// user's proxy, or to the cluster that the sandbox itself runs in.
func inheritedEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasSuffix(name, "_PROXY") || name == "KUBECONFIG" || strings.HasPrefix(name, "KUBERNETES_")
	})
}
