package workload

import "context"

// Inspector is a platform that can tell what a replacement of a VM or Pool would drop.
type Inspector[W any] interface {
	// Unmodelled names, by their paths in the platform's objects, the live settings
	// that no attribute describes and that a new object would not get. It never quotes a value.
	Unmodelled(ctx context.Context, live W) ([]string, error)
}
