package sandbox

import "strings"

// This file has what Options.Lean changes.

// unusedAPIs are the built-in groups and resources that servicehub never calls. Each one that a kube-apiserver
// serves costs a connection to etcd, a cache with its timers, and requests from the controller manager.
var unusedAPIs = []string{
	"/v1/endpoints", "/v1/podtemplates", "/v1/replicationcontrollers",
	"apps/v1", "autoscaling/v1", "autoscaling/v2", "batch/v1/cronjobs", "certificates.k8s.io/v1", "flowcontrol.apiserver.k8s.io/v1",
	"networking.k8s.io/v1/ingressclasses", "networking.k8s.io/v1/ingresses", "networking.k8s.io/v1/networkpolicies",
	"node.k8s.io/v1", "policy/v1", "resource.k8s.io/v1",
	"storage.k8s.io/v1/csidrivers", "storage.k8s.io/v1/csinodes", "storage.k8s.io/v1/csistoragecapacities",
	"storage.k8s.io/v1/volumeattachments", "storage.k8s.io/v1/volumeattributesclasses",
}

func leanAPIServerFlags() []string {
	return []string{
		"--runtime-config=" + strings.Join(unusedAPIs, "=false,") + "=false",
		"--disable-admission-plugins=DefaultIngressClass,RuntimeClass",
		"--etcd-count-metric-poll-period=0",
		"--etcd-db-metric-poll-interval=0",
	}
}

func (o *Options) kubernetesEnv() []string {
	if o.Lean {
		return []string{"GOMAXPROCS=1", "GOGC=300", "GODEBUG=madvdontneed=0"}
	}
	return nil
}
