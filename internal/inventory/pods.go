package inventory

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresource "k8s.io/component-helpers/resource"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var unfinished = kube.Selector{Fields: "status.phase!=Succeeded,status.phase!=Failed"}

// devicePod is a pod that runs a VM or requests some device, which may turn out to be a GPU.
type devicePod struct {
	id       model.ID
	labels   map[string]string
	node     string
	created  time.Time
	leaving  bool
	affinity *corev1.Affinity
	// demand has all requests in Requests, and no Affinity yet.
	demand model.Demand
}

// podTally is all that is kept of a list of pods, or of one page of it.
type podTally struct {
	metav1.ListMeta
	used map[string]model.Resources // by node
	pods []devicePod
}

func listPods(ctx context.Context, client *kube.Client, namespace string) (podTally, error) {
	pages, err := kube.Collect(ctx, client, kube.Pods, namespace, unfinished, func(page *podTally) []*podTally { return []*podTally{page} })
	all := podTally{used: map[string]model.Resources{}}
	for _, page := range pages {
		all.pods = append(all.pods, page.pods...)
		for node, used := range page.used {
			all.used[node] = sum(all.used[node], used)
		}
	}
	return all, err
}

func (t *podTally) usedOn(node string) model.Resources {
	if t.used == nil {
		t.used = map[string]model.Resources{}
	}
	if t.used[node] == nil {
		t.used[node] = model.Resources{}
	}
	return t.used[node]
}

// Unmarshal reads a PodList.
func (t *podTally) Unmarshal(list []byte) error {
	var p pruner
	var pod corev1.Pod
	return eachItem(list, &t.ListMeta, func(item []byte) error {
		pod = corev1.Pod{}
		if err := p.decode(item, podSizeFields, &pod); err != nil {
			return err
		}
		requests := podresource.PodRequests(&pod, podresource.PodResourcesOptions{})
		wanted := runsVM(&pod) || requestsDevice(requests)
		// A pod's status differs from its spec only under a condition of this name.
		resizing := bytes.Contains(item, []byte("PodResize"))

		if wanted || resizing {
			pod = corev1.Pod{}
			if err := p.decode(item, podHolderFields, &pod); err != nil {
				return err
			}
		}
		if resizing {
			if err := p.decode(item, podResizeFields, &pod); err != nil {
				return err
			}
			requests = podresource.PodRequests(&pod, podresource.PodResourcesOptions{UseStatusResources: true})
		}
		t.add(&pod, requests, wanted)
		return nil
	})
}

func (t *podTally) add(pod *corev1.Pod, requests corev1.ResourceList, keep bool) {
	if node := pod.Spec.NodeName; node != "" {
		used := t.usedOn(node)
		used[string(corev1.ResourcePods)]++
		for name, quantity := range requests {
			used[string(name)] += amount(name, quantity)
		}
	}
	if !keep {
		return
	}
	traits := model.TraitsOf(&pod.Spec)
	traits.Admitted = true
	t.pods = append(t.pods, devicePod{
		id:       workOf(pod),
		labels:   pod.Labels,
		node:     pod.Spec.NodeName,
		created:  pod.CreationTimestamp.Time,
		leaving:  pod.DeletionTimestamp != nil,
		affinity: pod.Spec.Affinity,
		demand: model.Demand{
			Requests:     amounts(requests),
			Limits:       computeLimits(pod),
			NodeSelector: pod.Spec.NodeSelector,
			Tolerations:  pod.Spec.Tolerations,
			Namespace:    pod.Namespace,
			Traits:       traits,
			Passthrough:  runsVM(pod),
			Unmodelled:   model.Unmodelled(&pod.Spec),
		},
	})
}

func computeLimits(pod *corev1.Pod) model.Resources {
	limits := model.Resources{}
	for name, quantity := range podresource.PodLimits(pod, podresource.PodResourcesOptions{}) {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory {
			limits[string(name)] = amount(name, quantity)
		}
	}
	return limits
}

func runsVM(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == launcher.VirtualMachineInstances.Kind })
}

func requestsDevice(requests corev1.ResourceList) bool {
	for name, quantity := range requests {
		if strings.Contains(string(name), "/") && !quantity.IsZero() {
			return true
		}
	}
	return false
}

// workOf names a pod's VM or job by the owner reference, because KubeVirt's labels cut long names.
func workOf(pod *corev1.Pod) model.ID {
	for _, owner := range pod.OwnerReferences {
		switch {
		case owner.Kind == launcher.VirtualMachineInstances.Kind:
			return model.ID{Kind: model.KindVM, Namespace: pod.Namespace, Name: owner.Name}
		case owner.Kind == kube.Jobs.Kind && owner.APIVersion == kube.Jobs.APIVersion():
			return model.ID{Kind: model.KindJob, Namespace: pod.Namespace, Name: owner.Name}
		}
	}
	return model.ID{Kind: model.KindPod, Namespace: pod.Namespace, Name: pod.Name}
}

// splitDemand moves a pod's GPUs out of its other requests. Every device of a VM counts, but for KubeVirt's own.
func (p *devicePod) splitDemand(isGPU func(name string) bool) model.Demand {
	demand := p.demand
	demand.GPUs = model.Resources{}
	for name, units := range demand.Requests {
		domain, _, extended := strings.Cut(name, "/")
		if extended && units > 0 && (isGPU(name) || demand.Passthrough && !strings.HasSuffix(domain, ".kubevirt.io")) {
			demand.GPUs[name] = units
			delete(demand.Requests, name)
		}
	}
	// A pod that has its node is no longer bound by the shortlist that led it there.
	affinity := p.affinity
	if p.node != "" && workload.ShortlistOf(affinity) != nil {
		affinity = workload.WithoutPlacement(affinity)
	}
	demand.Affinity = model.RequiredAffinity(affinity)
	return demand
}
