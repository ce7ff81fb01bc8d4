package inventory

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// listing is the raw result of the lists behind one Inventory.
type listing struct {
	config launcher.Config
	nodes  []model.Node
	pods   podTally
	vms    []*listedVM
	quotas []model.Quota
	// censuses holds each platform's censuses. The first platform to claim a VM wins, as it may be built on a later one.
	censuses [][]workload.Census
	classes  deviceClasses
	// hiddenNamespaces holds the namespaces in which listing pods was forbidden too.
	hiddenNamespaces []string

	// Each of these marks a cluster-wide list that was forbidden.
	nodesHidden, podsHidden, vmsHidden, quotasHidden bool
	censusHidden                                     []bool // by platform
}

// listGroup runs requests side by side, and stops at the first that fails.
type listGroup struct{ group *errgroup.Group }

// start runs a list. A forbidden one is no error: it sets hidden, which may be nil.
func (l *listGroup) start(what string, hidden *bool, list func() error) {
	l.group.Go(func() error {
		err := list()
		switch {
		case apierrors.IsForbidden(err):
			if hidden != nil {
				*hidden = true
			}
		case err != nil:
			return fmt.Errorf("listing %s: %w", what, err)
		}
		return nil
	})
}

// listClusterWide makes the cluster-wide lists.
func (r *Reader) listClusterWide(ctx context.Context) (*listing, error) {
	group, ctx := errgroup.WithContext(ctx)
	l := &listGroup{group: group}
	s := &listing{censuses: make([][]workload.Census, len(r.platforms)), censusHidden: make([]bool, len(r.platforms))}
	l.start("pods", &s.podsHidden, func() (err error) { s.pods, err = listPods(ctx, r.client, ""); return err })
	l.start("device classes", &s.classes.hidden, func() (err error) { s.classes.names, err = listDynamicNames(ctx, r.client); return err })
	group.Go(func() (err error) { s.config, err = r.launchers.ReadConfig(ctx); return err })
	l.start("nodes", &s.nodesHidden, func() (err error) {
		s.nodes, err = listSchedulerNodes(ctx, r.client)
		if err == nil {
			r.listWork(ctx, l, s)
		} else {
			// Without nodes only the work in our own namespaces matters, so the other cluster-wide lists are skipped.
			s.vmsHidden, s.quotasHidden, s.censusHidden = true, true, slices.Repeat([]bool{true}, len(r.platforms))
		}
		return err
	})
	return s, group.Wait()
}

// listWork starts the cluster-wide lists of VMs, quotas and each platform's work.
func (r *Reader) listWork(ctx context.Context, l *listGroup, s *listing) {
	l.start("virtual machines", &s.vmsHidden, func() (err error) { s.vms, err = listVMs(ctx, r.client, ""); return err })
	l.start("resource quotas", &s.quotasHidden, func() (err error) { s.quotas, err = listQuotas(ctx, r.client, ""); return err })
	for i, platform := range r.platforms {
		l.start("the work of "+platform.Name(), &s.censusHidden[i], func() error {
			census, err := platform.Census(ctx, "")
			s.censuses[i] = []workload.Census{census}
			return err
		})
	}
}

func (s *listing) partial() bool {
	return s.podsHidden || s.vmsHidden || s.quotasHidden || slices.Contains(s.censusHidden, true)
}

// listNamespace repeats, in one namespace, each cluster-wide list that was forbidden.
func (r *Reader) listNamespace(parent context.Context, s *listing, namespace string) error {
	group, ctx := errgroup.WithContext(parent)
	l, in := &listGroup{group: group}, " in "+namespace
	var ownPodsHidden bool
	if s.podsHidden {
		l.start("pods"+in, &ownPodsHidden, func() error {
			tally, err := listPods(ctx, r.client, namespace)
			s.pods.pods = append(s.pods.pods, tally.pods...)
			return err
		})
	}
	if s.vmsHidden {
		l.start("virtual machines"+in, nil, func() error {
			vms, err := listVMs(ctx, r.client, namespace)
			s.vms = append(s.vms, vms...)
			return err
		})
	}
	if s.quotasHidden {
		l.start("resource quotas"+in, nil, func() error {
			quotas, err := listQuotas(ctx, r.client, namespace)
			s.quotas = append(s.quotas, quotas...)
			return err
		})
	}
	for i, platform := range r.platforms {
		if s.censusHidden[i] {
			l.start("the work of "+platform.Name()+in, nil, func() error {
				census, err := platform.Census(ctx, namespace)
				s.censuses[i] = append(s.censuses[i], census)
				return err
			})
		}
	}
	group.Go(func() error { return r.askPermitted(ctx, &s.config, namespace) })
	err := group.Wait()
	if ownPodsHidden {
		s.hiddenNamespaces = append(s.hiddenNamespaces, namespace)
	}
	for i, quota := range s.quotas {
		s.quotas[i].Opaque = slices.Contains(s.hiddenNamespaces, quota.Namespace)
	}
	return err
}

// askPermitted fills in the permitted devices where the KubeVirt object could not be read.
func (r *Reader) askPermitted(ctx context.Context, cfg *launcher.Config, namespace string) error {
	if cfg.Permitted != nil || cfg.Version != nil || r.deviceLister == nil {
		return nil
	}
	names, err := r.deviceLister.PermittedDevices(ctx, namespace)
	if len(names) > 0 {
		cfg.Permitted, cfg.HostDevices = map[string]bool{}, map[string]launcher.HostDevice{}
	}
	for _, name := range names {
		cfg.Permitted[name], cfg.HostDevices[name] = true, launcher.HostDevice{}
	}
	return err
}
