package cnpg

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
)

// clusterSpec is what a real server takes from a Cluster.
type clusterSpec struct {
	Bootstrap struct {
		InitDB   application `json:"initdb"`
		Recovery *struct {
			application `json:",inline"`
			Source      string `json:"source"`
			Target      struct {
				BackupID  string      `json:"backupID"`
				Time      metav1.Time `json:"targetTime"`
				Immediate bool        `json:"targetImmediate"`
			} `json:"recoveryTarget"`
		} `json:"recovery"`
	} `json:"bootstrap"`
	PostgreSQL struct {
		Parameters  map[string]string `json:"parameters"`
		Synchronous struct {
			Number         int    `json:"number"`
			DataDurability string `json:"dataDurability"`
		} `json:"synchronous"`
	} `json:"postgresql"`
	Managed struct {
		Roles []struct {
			Name           string                      `json:"name"`
			InRoles        []string                    `json:"inRoles"`
			PasswordSecret corev1.LocalObjectReference `json:"passwordSecret"`
		} `json:"roles"`
	} `json:"managed"`
	Monitoring struct {
		Queries []corev1.SecretKeySelector `json:"customQueriesSecret"`
	} `json:"monitoring"`
	Backup           location   `json:"backup"`
	Plugins          []plugin   `json:"plugins"`
	ExternalClusters []location `json:"externalClusters"`
}

type application struct {
	Database string                      `json:"database"`
	Owner    string                      `json:"owner"`
	Secret   corev1.LocalObjectReference `json:"secret"`
}

// location names an archive, in the Cluster itself or through the plugin. It may name none.
type location struct {
	Name  string `json:"name"`
	Store struct {
		DestinationPath string `json:"destinationPath"`
		ServerName      string `json:"serverName"`
	} `json:"barmanObjectStore"`
	Plugin plugin `json:"plugin"`
}

type plugin struct {
	Parameters map[string]string `json:"parameters"`
}

func specOf(cluster *kube.Object) (spec clusterSpec, err error) {
	fields, _ := cluster.Object["spec"].(kube.Fields)
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec)
	return spec, err
}

// application has the operator's defaults.
func (s clusterSpec) application() application {
	app := s.Bootstrap.InitDB
	if s.Bootstrap.Recovery != nil {
		app = s.Bootstrap.Recovery.application
	}
	app.Database = cmp.Or(app.Database, "app")
	app.Owner = cmp.Or(app.Owner, app.Database)
	return app
}

func (s clusterSpec) archive() location {
	if len(s.Plugins) > 0 {
		return location{Plugin: s.Plugins[0]}
	}
	return s.Backup
}

// archiveOf returns nil for a location that names none.
func (o *Operator) archiveOf(ctx context.Context, cluster *kube.Object, at location) (*postgres.Archive, error) {
	destination, server := at.Store.DestinationPath, at.Store.ServerName
	if name := at.Plugin.Parameters["barmanObjectName"]; name != "" {
		store, err := o.client.Get(ctx, crds.ObjectStore, cluster.GetNamespace(), name)
		if err != nil {
			return nil, err
		}
		destination, server = kube.String(store, "spec", "configuration", "destinationPath"), at.Plugin.Parameters["serverName"]
	}
	if destination == "" {
		return nil, nil
	}
	return postgres.NewArchive(strings.Trim(strings.TrimPrefix(destination, "s3:"), "/"), cmp.Or(server, cluster.GetName()))
}
