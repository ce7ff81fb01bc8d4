package workload

import (
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// PoolStep is a create or an update, with the platform's view of it. before is nil for a create.
type PoolStep struct {
	Before *Pool
	After  Pool
	Plan   PoolPlan
}

// Rollout is nil unless the step replaces nodes.
func (s PoolStep) Rollout() *model.Rollout {
	if len(s.Plan.Replacing) == 0 {
		return nil
	}
	return s.Plan.Rollout
}

// Sizes returns how much the least and the most number of nodes rise.
func (s PoolStep) Sizes() (least, most int) {
	least, most = s.After.Bounds()
	if s.Before != nil {
		wasLeast, wasMost := s.Before.Bounds()
		least, most = least-wasLeast, most-wasMost
	}
	return least, most
}

// Grows reports whether the step may need more room on the hosts.
func (s PoolStep) Grows() bool {
	least, most := s.Sizes()
	return least > 0 || most > 0 || s.Rollout() != nil
}

// Releases reports whether the pool ends up with fewer GPUs of some type.
func (s PoolStep) Releases() bool {
	if s.Before == nil {
		return false
	}
	least, most := s.Sizes()
	if least < 0 || most < 0 {
		return true
	}
	had, _ := s.Before.Bounds()
	for name, count := range s.Before.GPUs {
		if int64(had+least)*s.After.GPUs[name] < int64(had)*count {
			return true
		}
	}
	return false
}

// MovesNodes reports whether there is anything to wait for. A new rollout setting may free one that is stuck.
func (s PoolStep) MovesNodes() bool {
	least, most := s.Sizes()
	return s.Before == nil || least != 0 || most < 0 || len(s.Plan.Replacing) > 0 ||
		PoolChanges(*s.Before, s.After).Has("replicas", "rollout", "cozystack.gpu_operator")
}
