package kube

// The built-in resources that the provider uses.
var (
	Nodes             = Resource{Version: "v1", Plural: "nodes", Kind: "Node"}
	Namespaces        = Resource{Version: "v1", Plural: "namespaces", Kind: "Namespace"}
	Pods              = Resource{Version: "v1", Plural: "pods", Kind: "Pod"}
	Secrets           = Resource{Version: "v1", Plural: "secrets", Kind: "Secret"}
	Services          = Resource{Version: "v1", Plural: "services", Kind: "Service"}
	ServiceAccounts   = Resource{Version: "v1", Plural: "serviceaccounts", Kind: "ServiceAccount"}
	ConfigMaps        = Resource{Version: "v1", Plural: "configmaps", Kind: "ConfigMap"}
	Events            = Resource{Version: "v1", Plural: "events", Kind: "Event"}
	ResourceQuotas    = Resource{Version: "v1", Plural: "resourcequotas", Kind: "ResourceQuota"}
	PersistentVolumes = Resource{Version: "v1", Plural: "persistentvolumes", Kind: "PersistentVolume"}
	VolumeClaims      = Resource{Version: "v1", Plural: "persistentvolumeclaims", Kind: "PersistentVolumeClaim"}
	DaemonSets        = Resource{Group: "apps", Version: "v1", Plural: "daemonsets", Kind: "DaemonSet"}
	Jobs              = Resource{Group: "batch", Version: "v1", Plural: "jobs", Kind: "Job"}
	RuntimeClasses    = Resource{Group: "node.k8s.io", Version: "v1", Plural: "runtimeclasses", Kind: "RuntimeClass"}
	StorageClasses    = Resource{Group: "storage.k8s.io", Version: "v1", Plural: "storageclasses", Kind: "StorageClass"}
)
