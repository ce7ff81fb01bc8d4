package judge_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

const quotaGPU = "nvidia.com/gpu"

func byPriority(operator string) string {
	return "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: " + operator + "}]}"
}

// quotaScopes holds a quota for each namespace.
var quotaScopes = map[string]string{
	"every":           "scopes: []",
	"terminating":     "scopes: [Terminating]",
	"not-terminating": "scopes: [NotTerminating]",
	"best-effort":     "scopes: [BestEffort]",
	"not-best-effort": "scopes: [NotBestEffort]",
	"cross":           "scopes: [CrossNamespacePodAffinity]",
	"classed":         "scopes: [PriorityClass]",
	"classless":       byPriority("DoesNotExist"),
	"batch":           byPriority("In, values: [batch]"),
	"not-batch":       byPriority("NotIn, values: [batch]"),
	"two":             "scopes: [NotTerminating], " + byPriority("In, values: [urgent, batch]"),
	"disks":           "scopeSelector: {matchExpressions: [{scopeName: VolumeAttributesClass, operator: Exists}]}",
}

var podVariants = []string{
	"{}",
	"activeDeadlineSeconds: 3600",
	"priorityClassName: urgent",
	"{priorityClassName: batch, activeDeadlineSeconds: 3600}",
	"affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: zone, namespaceSelector: {}}}]}}",
	"affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: zone}}]}}",
}

func variantPod(t *testing.T, namespace, variant string, gpus int64) *corev1.Pod {
	pod := sandbox.Pod{GPUs: sandbox.GPUs{quotaGPU: gpus}, CPU: "1"}.Object()
	pod.Name, pod.GenerateName, pod.Namespace = "", "pod-", namespace
	acctest.Must(t, yaml.Unmarshal([]byte(variant), &pod.Spec))
	return pod
}

// Each namespace runs one pod of each variant. The API server then says which sizes of each it would admit.
func TestQuotasAgreeWithAdmission(t *testing.T) {
	t.Parallel()
	c := newCourt(t, nil, nil)
	acctest.Must(t, c.cluster.AddNodes(t.Context(), sandbox.Node{Name: "large", GPUs: sandbox.GPUs{quotaGPU: 100}, CPU: "200"}))
	classes := func(batchIsDefault bool) {
		const class = "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: 0, globalDefault: %t}\n"
		acctest.Must(t, c.cluster.Apply(t.Context(), "", fmt.Sprintf(class+class, "urgent", false, "batch", batchIsDefault)))
		c.awaitAdmission(func(pod *corev1.Pod) bool { return (pod.Spec.PriorityClassName == "batch") == batchIsDefault })
	}
	classes(false)
	for namespace, scopes := range quotaScopes {
		acctest.Must(t, c.cluster.AddNamespace(t.Context(), namespace))
		acctest.Must(t, c.cluster.Apply(t.Context(), namespace,
			fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.%s: 6}, %s}}", quotaGPU, scopes)))
	}
	for namespace := range quotaScopes {
		for _, variant := range podVariants {
			pod := variantPod(t, namespace, variant, 1)
			pod.Spec.NodeName = "large"
			// Admission may have yet to see a priority class.
			acctest.Must(t, sandbox.Await(t.Context(), func() error { return c.cluster.Client.Create(t.Context(), pod) }))
		}
	}
	for _, batchIsDefault := range []bool{false, true} {
		classes(batchIsDefault)
		// The quota controller counts by itself, and may lag behind. A real disagreement stays.
		acctest.Must(t, sandbox.Await(t.Context(), c.compareQuotas))
	}
}

func (c *court) awaitAdmission(done func(*corev1.Pod) bool) {
	acctest.Must(c, c.cluster.AddNamespace(c.Context(), namespace))
	acctest.Must(c, sandbox.Await(c.Context(), func() error {
		pod := variantPod(c.T, namespace, "{}", 1)
		if err := c.cluster.Client.Create(c.Context(), pod, client.DryRunAll); err != nil || done(pod) {
			return err
		}
		return fmt.Errorf("a new pod gets the priority class %q", pod.Spec.PriorityClassName)
	}))
}

func (c *court) compareQuotas() error {
	snapshot := c.look()
	for _, namespace := range slices.Sorted(maps.Keys(quotaScopes)) {
		for _, variant := range podVariants {
			admits := func(gpus int64) bool {
				err := c.cluster.Client.Create(c.Context(), variantPod(c.T, namespace, variant, gpus), client.DryRunAll)
				if err != nil && !strings.Contains(err.Error(), "exceeded quota") {
					c.Fatal(err)
				}
				return err == nil
			}
			const beyondTheQuota = 7
			most := c.mostAccepted(&snapshot, variantPod(c.T, namespace, variant, 1), beyondTheQuota)
			if most > 0 && !admits(most) || most < beyondTheQuota && admits(most+1) {
				return fmt.Errorf("we accept up to %d GPUs for a pod with %s under %s, and the API server disagrees", most, variant, quotaScopes[namespace])
			}
		}
	}
	return nil
}

func (c *court) mostAccepted(snapshot *model.Snapshot, pod *corev1.Pod, gpus int64) int64 {
	for ; gpus > 0; gpus-- {
		outcome, _ := c.record(&trial{}, snapshot, model.Change{ID: vmID("new"), Action: model.Start, Claim: model.Claim{Demand: model.Demand{
			GPUs: model.Resources{quotaGPU: gpus}, Requests: model.Resources{"cpu": 1000}, Namespace: pod.Namespace, Traits: model.TraitsOf(&pod.Spec),
		}}})
		if outcome == model.Fits {
			break
		}
	}
	return gpus
}
