package model

// Mode is a capacity_check setting.
type Mode string

// The modes. The zero value acts as ModeError.
const (
	// ModeRequire fails work that does not fit and work that cannot be checked.
	ModeRequire Mode = "require"
	// ModeError fails work that does not fit.
	ModeError Mode = "error"
	// ModeWarn only warns, and never causes other work to be refused.
	ModeWarn Mode = "warn"
	// ModeOff claims nothing and reads nothing.
	ModeOff Mode = "off"
)

// Enforced reports whether a refusal is an error.
func (m Mode) Enforced() bool { return m != ModeWarn && m != ModeOff }

// Action is what a plan does to the room that an object holds.
type Action int

// The actions.
const (
	// Keep leaves the object's pods as they are, running or not. That includes
	// a change that waits for the next start.
	Keep Action = iota
	// Destroy deletes the object.
	Destroy
	// Stop leaves the object without pods, or creates it without any.
	Stop
	// Start creates, starts, restarts, resizes or rolls the object, as Change.Claim says.
	Start
	// Unknown is a Start whose Claim cannot be computed, for the reason in Change.Reason.
	Unknown
	// Resize scales a pool whose Demand cannot be computed. The nodes that it keeps hold their
	// room, and those that go free theirs. Any that it adds are not checked, for Change.Reason.
	Resize
)

// Change is one ModifyPlan call.
type Change struct {
	// ID is the planned identity. Its Name is empty while the name or the
	// namespace is unknown. Destroy may leave it out.
	ID ID
	// Prior is the identity in the prior state, and zero if there is none.
	Prior ID
	// Token is what Verdict.Token left in the private state, if anything. It
	// ties the two calls of a replacement together.
	Token  string
	Action Action
	Mode   Mode
	// Claim is read for Start and Resize. Beside another action, only the GPU names of its Demand are checked.
	Claim Claim
	// Reason says why an Unknown change, or a Resize that grows, cannot be checked, as a clause:
	// "gpus is not known until apply". Beside Start it says why Claim is only a part of the need.
	Reason string
}

// Claim is the room that an object needs once the plan is applied.
type Claim struct {
	// Demand is that of one pod: the VM, one node of the pool, one pod of the job.
	Demand Demand
	// Replicas is a pool's size, its autoscaling minimum, or a job's
	// parallelism. A VM leaves it out.
	Replicas int
	// MaxReplicas is a pool's autoscaling maximum, and zero for a fixed size.
	MaxReplicas int
	// Rollout is set when the change replaces the nodes that a pool has now.
	Rollout *Rollout
	// Hinted says that apply will steer the pod to the node that a Placer chooses.
	Hinted bool
}

// Rollout is how a pool replaces its nodes, with percentages already resolved.
type Rollout struct {
	Surge       int
	Unavailable int
	// Fixed marks a platform on which the user cannot set these numbers.
	Fixed bool
}

// Supply is a planned change to what the cluster offers. Record only real
// changes: it makes the ledger read the cluster.
type Supply struct {
	// Source names the resource, as a sentence's subject: "gpu_allocation of node n1".
	// A second Supply with the same Source replaces the first.
	Source string
	Mode   Mode
	Nodes  []NodeSupply
	// Unknown holds resource names that may appear on any node, in any amount.
	// The name AnyGPU stands for all names.
	Unknown []string
	// Permit and Forbid hold the names that join and leave permittedHostDevices.
	Permit []string
	Forbid []string
}

// AnyGPU stands for a resource name that is not known until apply.
const AnyGPU = "*"

// NodeSupply is a Supply's effect on one node.
type NodeSupply struct {
	Node string
	// Allocatable holds the new amount of each resource name that changes.
	// Zero withdraws a name. An amount below what stays in use is refused.
	Allocatable Resources
	// Unknown holds resource names, or AnyGPU, whose new amount is not known.
	Unknown []string
	// Idle holds resource names that nothing may be using when the change is made.
	Idle []string
	// Labels holds the labels that the node gains. An empty value removes one.
	Labels map[string]string
}

// Options are the provider settings that a Ledger and a Placer share.
type Options struct {
	// Owner marks the objects of this state.
	Owner string
	// Exclude holds nodes to treat as cordoned.
	Exclude []string
}
