package postgresql

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The parts of CloudNativePG's kinds that the adapter writes or reads.

var (
	groupVersion     = schema.GroupVersion{Group: "postgresql.cnpg.io", Version: "v1"}
	clusters         = groupVersion.WithResource("clusters")
	backups          = groupVersion.WithResource("backups")
	scheduledBackups = groupVersion.WithResource("scheduledbackups")
	databases        = groupVersion.WithResource("databases")
	objectStores     = schema.GroupVersionResource{Group: "barmancloud.cnpg.io", Version: "v1", Resource: "objectstores"}
)

type cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              clusterSpec   `json:"spec"`
	Status            clusterStatus `json:"status,omitzero"`
}

type clusterSpec struct {
	Instances int32  `json:"instances"`
	ImageName string `json:"imageName,omitempty"`
	Storage   struct {
		Size         string `json:"size"`
		StorageClass string `json:"storageClass,omitempty"`
	} `json:"storage"`
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	Affinity  struct {
		PodAntiAffinityType string `json:"podAntiAffinityType,omitempty"`
	} `json:"affinity,omitzero"`
	InheritedMetadata struct {
		Labels map[string]string `json:"labels,omitempty"`
	} `json:"inheritedMetadata,omitzero"`
	Bootstrap struct {
		InitDB   application `json:"initdb,omitzero"`
		Recovery *recovery   `json:"recovery,omitempty"`
	} `json:"bootstrap,omitzero"`
	PostgreSQL struct {
		Parameters  map[string]string `json:"parameters,omitempty"`
		Synchronous *synchronous      `json:"synchronous,omitempty"`
	} `json:"postgresql,omitzero"`
	Monitoring           monitoring `json:"monitoring,omitzero"`
	PrimaryUpdateMethod  string     `json:"primaryUpdateMethod,omitempty"`
	SmartShutdownTimeout int32      `json:"smartShutdownTimeout,omitempty"`
	EnablePDB            *bool      `json:"enablePDB,omitempty"`
	Managed              struct {
		Roles []role `json:"roles,omitempty"`
	} `json:"managed,omitzero"`
	Env              []corev1.EnvVar   `json:"env,omitempty"`
	Backup           *backupSettings   `json:"backup,omitempty"`
	Plugins          []plugin          `json:"plugins,omitempty"`
	ExternalClusters []externalCluster `json:"externalClusters,omitempty"`
}

type synchronous struct {
	Method         string `json:"method"`
	Number         int32  `json:"number"`
	DataDurability string `json:"dataDurability"`
	FailoverQuorum bool   `json:"failoverQuorum"`
}

type monitoring struct {
	QuerySecrets []secretKey `json:"customQueriesSecret,omitempty"`
	QueriesTTL   string      `json:"metricsQueriesTTL,omitempty"`
}

// application is the database that a Cluster is for.
type application struct {
	Database string                      `json:"database"`
	Owner    string                      `json:"owner"`
	Secret   corev1.LocalObjectReference `json:"secret,omitzero"`
}

type recovery struct {
	Database string                      `json:"database"`
	Owner    string                      `json:"owner"`
	Secret   corev1.LocalObjectReference `json:"secret"`
	Source   string                      `json:"source"`
	Target   struct {
		BackupID  string `json:"backupID"`
		Time      string `json:"targetTime,omitempty"`
		Immediate bool   `json:"targetImmediate,omitempty"`
	} `json:"recoveryTarget"`
}

type externalCluster struct {
	Name   string       `json:"name"`
	Store  *objectStore `json:"barmanObjectStore,omitempty"`
	Plugin *plugin      `json:"plugin,omitempty"`
}

type plugin struct {
	Name          string            `json:"name"`
	IsWALArchiver bool              `json:"isWALArchiver,omitempty"`
	Parameters    map[string]string `json:"parameters,omitempty"`
}

// pluginStore is the Barman Cloud plugin's ObjectStore.
type pluginStore struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Configuration   *objectStore `json:"configuration"`
		RetentionPolicy string       `json:"retentionPolicy,omitempty"`
		Sidecar         struct {
			Env []corev1.EnvVar `json:"env"`
		} `json:"instanceSidecarConfiguration"`
	} `json:"spec"`
}

type role struct {
	Name           string                      `json:"name"`
	Ensure         string                      `json:"ensure"`
	Login          bool                        `json:"login"`
	InRoles        []string                    `json:"inRoles,omitempty"`
	PasswordSecret corev1.LocalObjectReference `json:"passwordSecret,omitzero"`
}

type backupSettings struct {
	RetentionPolicy string       `json:"retentionPolicy,omitempty"`
	Store           *objectStore `json:"barmanObjectStore,omitempty"`
}

type objectStore struct {
	DestinationPath string `json:"destinationPath"`
	EndpointURL     string `json:"endpointURL"`
	ServerName      string `json:"serverName,omitempty"`
	S3Credentials   struct {
		AccessKeyID     secretKey `json:"accessKeyId"`
		SecretAccessKey secretKey `json:"secretAccessKey"`
	} `json:"s3Credentials"`
	WAL  upload `json:"wal"`
	Data upload `json:"data"`
}

type secretKey struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

type upload struct {
	ImmediateCheckpoint bool     `json:"immediateCheckpoint,omitempty"`
	Compression         string   `json:"compression"`
	Arguments           []string `json:"additionalCommandArgs,omitempty"`
}

type clusterStatus struct {
	Phase          string `json:"phase"`
	PhaseReason    string `json:"phaseReason"`
	ReadyInstances int32  `json:"readyInstances"`
	CurrentPrimary string `json:"currentPrimary"`
	TargetPrimary  string `json:"targetPrimary"`
	// TargetPrimaryTimestamp changes whenever TargetPrimary does.
	TargetPrimaryTimestamp string `json:"targetPrimaryTimestamp"`
	Image                  string `json:"image"`
	// Data is what the volumes hold. It differs from Image during a major upgrade.
	Data struct {
		Image string `json:"image"`
		Major int    `json:"majorVersion"`
	} `json:"pgDataImageInfo"`
	Conditions   []condition `json:"conditions"`
	ManagedRoles struct {
		Passwords map[string]struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"passwordStatus"`
	} `json:"managedRolesStatus"`
}

type condition struct {
	Type    string                 `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason"`
	Message string                 `json:"message"`
}

type database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Cluster       corev1.LocalObjectReference `json:"cluster"`
		Name          string                      `json:"name"`
		Owner         string                      `json:"owner"`
		ReclaimPolicy string                      `json:"databaseReclaimPolicy"`
		Extensions    []extension                 `json:"extensions"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64  `json:"observedGeneration"`
		Applied            *bool  `json:"applied"`
		Message            string `json:"message"`
		Extensions         []struct {
			Name    string `json:"name"`
			Applied bool   `json:"applied"`
			Message string `json:"message"`
		} `json:"extensions"`
	} `json:"status,omitzero"`
}

type extension struct {
	Name   string `json:"name"`
	Ensure string `json:"ensure"`
}

// backup is a Backup or, with a schedule, a ScheduledBackup.
type backup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Cluster  corev1.LocalObjectReference `json:"cluster"`
		Method   string                      `json:"method"`
		Target   string                      `json:"target,omitempty"`
		Schedule string                      `json:"schedule,omitempty"`
		Suspend  bool                        `json:"suspend,omitempty"`
		Plugin   *plugin                     `json:"pluginConfiguration,omitempty"`
	} `json:"spec"`
	Status struct {
		Phase     string      `json:"phase"`
		BackupID  string      `json:"backupId"`
		EndWAL    string      `json:"endWal"`
		Error     string      `json:"error"`
		StartedAt metav1.Time `json:"startedAt"`
		StoppedAt metav1.Time `json:"stoppedAt"`
	} `json:"status,omitzero"`
}
