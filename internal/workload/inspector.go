package workload

import "context"

// VMInspector is a platform that can tell what a replacement of a VM would drop.
type VMInspector interface {
	// UnmodelledOfVM names, by their paths in the platform's objects, the live settings that no attribute
	// describes and that a new object would not get. It never quotes a value. It reads the VM
	// afresh by its Ref and UID, and fails as ReadVM does.
	UnmodelledOfVM(ctx context.Context, live VM) ([]string, error)
}

// PoolInspector is VMInspector for pools.
type PoolInspector interface {
	UnmodelledOfPool(ctx context.Context, live Pool) ([]string, error)
}
