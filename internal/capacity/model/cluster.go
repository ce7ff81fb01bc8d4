// Package model holds the terms of the capacity check: nodes, the work on them, claims, supply and
// verdicts. Platforms and the inventory describe their work in these terms, and need no more of the check.
package model

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Resources maps a resource name to an amount: millicores for cpu, bytes for
// memory, storage and hugepages, and units for everything else.
type Resources map[string]int64

// Names returns the names that have a positive amount, in order.
func (r Resources) Names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(name string) bool { return r[name] <= 0 })
}

// Covers reports whether r has at least each amount of need.
func (r Resources) Covers(need Resources) bool {
	for name, n := range need {
		if n > 0 && r[name] < n {
			return false
		}
	}
	return true
}

// Equal compares the amounts. A missing name is the same as zero.
func (r Resources) Equal(other Resources) bool { return r.Covers(other) && other.Covers(r) }

// Total sums the amounts of all names.
func (r Resources) Total() (sum int64) {
	for _, n := range r {
		sum += n
	}
	return sum
}

// Kind says what sort of work an ID names.
type Kind string

// The kinds of work that hold or claim room on a node.
const (
	KindVM   Kind = "vm"
	KindPool Kind = "pool"
	KindJob  Kind = "job"
	KindPod  Kind = "pod"
)

// ID names work as its user does: a pool, not the VMs that the pool has made.
type ID struct {
	Kind      Kind
	Namespace string
	Name      string
}

func (id ID) String() string { return id.Namespace + "/" + id.Name }

// Demand is what one pod asks of the scheduler.
type Demand struct {
	// GPUs counts GPUs and other host devices.
	GPUs Resources
	// Requests is the rest of the pod's request at its lowest estimate, which
	// is the only one that can prove a refusal.
	Requests Resources
	// MemorySlack is how many more bytes of memory the pod may turn out to ask for.
	MemorySlack int64
	// Overcommit, if set, is the memory that a guest gets for each byte that its pod requests for it.
	Overcommit float64
	// Limits holds the pod's cpu and memory limits, if any. Only quotas read them.
	Limits Resources

	NodeSelector map[string]string
	// Affinity holds the pod's required node affinity and that of each of its
	// bound volumes. A node must match all of them.
	Affinity    []*corev1.NodeSelector
	Tolerations []corev1.Toleration

	// Namespace is where the pod is made, and so whose quotas apply.
	Namespace string
	Traits    Traits
	// Passthrough marks a VM, whose devices KubeVirt must permit.
	Passthrough bool
	// Unmodelled names a scheduling rule that the fields above leave out, such
	// as pod anti-affinity. It can only make a fit harder: a refusal still
	// stands, but a fit is "not checked".
	Unmodelled string
}

// Need is all that the scheduler counts against a node.
func (d Demand) Need() Resources {
	need := make(Resources, len(d.GPUs)+len(d.Requests)+1)
	maps.Copy(need, d.Requests)
	maps.Copy(need, d.GPUs)
	need[string(corev1.ResourcePods)] = 1
	return need
}

// Traits are what the scopes of a quota tell pods apart by.
type Traits struct {
	PriorityClass string
	// Terminating marks a pod with a deadline, and CrossNamespace one with an affinity for the pods of other namespaces.
	Terminating, CrossNamespace bool
	// Admitted marks a pod that exists. Any other has yet to be given the cluster's defaults.
	Admitted bool
}

// Node is a node as the scheduler sees it.
type Node struct {
	Name     string
	Labels   map[string]string
	Taints   []corev1.Taint
	Cordoned bool
	Ready    bool
	// Capacity counts unhealthy devices, and Allocatable does not.
	Capacity    Resources
	Allocatable Resources
	// Used sums the requests of every unfinished pod on the node, Holders
	// included. Each pod also uses one of the resource "pods".
	Used Resources
}

// Holder is an unfinished pod on a node that holds GPUs or runs a VM.
type Holder struct {
	ID ID
	// Owner is the provider owner of the object that ID names, if it has one.
	Owner string
	Node  string
	// Demand is the pod's real request and constraints.
	Demand Demand
	// Leaving marks a pod that is being deleted.
	Leaving bool
}

// Waiting is work that should run but has no node: a Pending pod with GPUs, or
// a VM that has no pod yet.
type Waiting struct {
	ID     ID
	Owner  string
	Demand Demand
	Since  time.Time
	// Hint is the node that this provider chose for it, if any.
	Hint string
	// Queued marks work whose pod exists, so that it takes room once any is freed.
	Queued bool
}

// Quota is a ResourceQuota.
type Quota struct {
	Namespace string
	Name      string
	// Scopes must all match a pod for it to count.
	Scopes []corev1.ScopedResourceSelectorRequirement
	// Hard and Used are keyed as in the object: "requests.nvidia.com/gpu", "limits.memory", "pods".
	Hard Resources
	Used Resources
	// Opaque says that the namespace's pods cannot be seen, so any of Used may be ours and about to go.
	Opaque bool
}

// ByPriority reports whether the quota tells pods apart by their priority class.
func (q Quota) ByPriority() bool {
	return slices.ContainsFunc(q.Scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		return scope.ScopeName == corev1.ResourceQuotaScopePriorityClass
	})
}

// Snapshot is one look at the cluster.
type Snapshot struct {
	// Blind says why nodes, or the pods on them, cannot be seen. Nodes is then
	// empty, while Holders, Waiting and Quotas hold what is visible.
	Blind   string
	Nodes   []Node
	Holders []Holder
	Waiting []Waiting
	Quotas  []Quota
	// DefaultPriority is the priority class of a new pod that names none, unless
	// PrioritiesHidden says that it cannot be read. Only quotas need it.
	DefaultPriority  string
	PrioritiesHidden bool
	// Permitted is KubeVirt's permittedHostDevices. Nil permits every device.
	Permitted map[string]bool
	// GPUNames holds the resource names on Nodes that are GPUs, each with
	// whether VMs (true) or pods (false) use it.
	GPUNames map[string]bool
	// Dynamic holds the resource names that DRA may serve although no node has them allocatable.
	Dynamic map[string]bool
	// UnknownNodes is what capacity.ExplainUnknownNodes says of Options.Exclude.
	UnknownNodes string
}
