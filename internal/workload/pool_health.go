package workload

import "fmt"

// PoolHealth is what a platform sees of a pool's nodes between applies.
type PoolHealth struct {
	Deleting bool
	// Rolling says that some nodes are not yet of the stored shape.
	Rolling bool
	// Blocked says that the platform refuses to act on what is stored.
	Blocked bool
	// Cause quotes the platform, if it has anything to say.
	Cause string
}

// Notices warns of the worst that holds. The summary names the pool, or Terraform would show only one pool's warning.
// Nodes beyond the minimum are the autoscaler's concern.
func (h PoolHealth) Notices(pool Pool) []Notice {
	least, _ := pool.Bounds()
	ready := pool.Status.ReadyNodes
	var state string
	switch {
	case h.Deleting:
		state = "is being deleted"
	case ready == 0 && least > 0:
		state = "is down"
	case h.Rolling:
		state = "has not finished its rollout"
	case ready < least:
		state = "is short of ready nodes"
	case h.Blocked:
		state = "is stuck"
	default:
		return nil
	}
	detail := fmt.Sprintf("%s is not as the state describes it: %s", pool.PoolRef, NodesReady(ready, least))
	if h.Cause != "" {
		detail += "; " + h.Cause
	}
	return []Notice{{Summary: fmt.Sprintf("Pool %s %s", pool.PoolRef, state), Detail: detail + "."}}
}
