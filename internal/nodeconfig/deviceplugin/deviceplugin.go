// Package deviceplugin runs NVIDIA's device plugin on the GPU nodes that have none.
package deviceplugin

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The defaults, which are those of NVIDIA's own manifest.
const (
	DefaultNamespace = metav1.NamespaceSystem
	DefaultName      = "nvidia-device-plugin-daemonset"
	DefaultImage     = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"
)

// Plugin is the plugin's DaemonSet.
type Plugin struct {
	workload.Ref
	UID          types.UID
	Owner        string
	Image        string
	NodeSelector map[string]string
	RuntimeClass string
	// Coverage is a result: Create and Update choose the nodes themselves.
	Coverage

	generation int64
}

// Manager manages plugins on one cluster.
type Manager struct {
	client *kube.Client
	sets   kube.API[*appsv1.DaemonSet]
}

// New returns a Manager. It is cheap, and holds no state of its own.
func New(client *kube.Client) Manager {
	return Manager{client: client, sets: kube.For[*appsv1.DaemonSet](client, kube.DaemonSets)}
}

func (m Manager) nodes(ctx context.Context) ([]*corev1.Node, error) {
	nodes, err := inventory.ListNodes(ctx, m.client, kube.Selector{})
	if err != nil {
		return nil, fmt.Errorf("listing the nodes that may need the plugin: %w", err)
	}
	return nodes, nil
}

// Needed is Choose on the cluster's nodes.
func (m Manager) Needed(ctx context.Context, selector map[string]string, current []string) (Coverage, error) {
	nodes, err := m.nodes(ctx)
	return Choose(nodes, selector, current), err
}

// NeededBy returns the nodes that Update would choose for a plugin that now runs on current.
func (m Manager) NeededBy(ctx context.Context, p Plugin, current []string) (Coverage, error) {
	set, found, err := m.sets.Find(kube.WithoutCache(ctx), p.Namespace, p.Name)
	if err != nil {
		return Coverage{}, err
	}
	if !found {
		return m.Needed(ctx, p.NodeSelector, current)
	}
	nodes, err := m.nodes(ctx)
	return chooseFor(set, nodes, p.NodeSelector, current), err
}

// Create makes the DaemonSet.
func (m Manager) Create(ctx context.Context, p Plugin) (_ Plugin, err error) {
	if p.Coverage, err = m.Needed(ctx, p.NodeSelector, nil); err != nil {
		return p, err
	}
	set := newDaemonSet(p)
	p.writeTo(set)
	set, err = m.sets.Create(ctx, set)
	if apierrors.IsAlreadyExists(err) {
		return p, fmt.Errorf("DaemonSet %s: %w", p.Ref, workload.ErrExists)
	}
	if err != nil {
		return p, err
	}
	p.UID, p.generation = set.UID, set.Generation
	return p, nil
}

// Read returns the live plugin. Its Nodes are those that it runs on, needed or not.
func (m Manager) Read(ctx context.Context, ref workload.Ref, uid types.UID) (Plugin, error) {
	set, err := m.sets.GetByUID(kube.WithoutCache(ctx), ref.Namespace, ref.Name, uid)
	if err != nil {
		return Plugin{}, err
	}
	if err := checkManageable(set); err != nil {
		return Plugin{}, err
	}
	nodes, err := m.nodes(ctx)
	pod := &set.Spec.Template.Spec
	p := Plugin{
		Ref: ref, UID: set.UID, Owner: set.Labels[workload.OwnerLabel],
		Image: pluginContainer(pod).Image, NodeSelector: pod.NodeSelector, RuntimeClass: ptr.Deref(pod.RuntimeClassName, ""),
	}
	p.Nodes = covered(set, nodes)
	p.Skipped = chooseFor(set, nodes, p.NodeSelector, p.Nodes).Skipped
	return p, err
}

func checkManageable(set *appsv1.DaemonSet) error {
	switch controller := metav1.GetControllerOf(set); {
	case controller != nil:
		return fmt.Errorf("the DaemonSet belongs to %s %s, which would undo every change", controller.Kind, controller.Name)
	case pluginContainer(&set.Spec.Template.Spec) == nil:
		return fmt.Errorf("the DaemonSet is no device plugin: none of its containers mounts %s", socketDir)
	}
	return nil
}

// Update changes the settings, and moves the plugin to the nodes that now need it.
func (m Manager) Update(ctx context.Context, p Plugin) (Plugin, error) {
	nodes, err := m.nodes(ctx)
	if err != nil {
		return p, err
	}
	set, err := m.sets.Edit(ctx, p.Namespace, p.Name, func(set *appsv1.DaemonSet) error {
		if err := cmp.Or(kube.CheckUID(set, p.UID), checkManageable(set)); err != nil {
			return err
		}
		p.Coverage = chooseFor(set, nodes, p.NodeSelector, covered(set, nodes))
		p.writeTo(set)
		if len(covered(set, nodes)) < len(p.Nodes) {
			// Only a taint can keep the pod off a node that is named.
			pod := &set.Spec.Template.Spec
			pod.Tolerations = append(pod.Tolerations, tolerateAll)
		}
		return nil
	})
	if err != nil {
		return p, err
	}
	p.generation = set.Generation
	return p, nil
}
