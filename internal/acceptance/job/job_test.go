package job_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/pluginsim"
)

func TestMain(m *testing.M) { acctest.Main(m, pluginsim.New()) }

const address = "gpu_job.a"

func jobHCL(name string, gpus int, more string) string {
	return fmt.Sprintf(`resource "gpu_job" %q {
  name      = %[1]q
  namespace = local.namespace
  image     = "registry.example/work"
  gpus      = { (local.gpu) = %d }
  %s
}
`, name, gpus, more)
}

// withNode gives a test a tainted node of 4 GPUs, and a rule for the pods of its namespace.
func withNode(t *testing.T, rule func(*corev1.Pod, *sandbox.PodBehavior)) *acctest.Env {
	t.Helper()
	env := acctest.Shared(t)
	env.AddNodes(sandbox.Node{
		Name: env.Unique("gpu"), GPUs: sandbox.GPUs{env.GPU: 4},
		Taints: []corev1.Taint{{Key: "nvidia.com/gpu", Value: "present", Effect: corev1.TaintEffectNoSchedule}},
	})
	env.Cluster.OnPod(func(pod *corev1.Pod, behavior *sandbox.PodBehavior) {
		if pod.Namespace == env.Namespace {
			rule(pod, behavior)
		}
	})
	return env
}

func printing(log string) func(*corev1.Pod, *sandbox.PodBehavior) {
	return func(_ *corev1.Pod, behavior *sandbox.PodBehavior) { behavior.Log = log }
}

func TestJobRunsOnce(t *testing.T) {
	t.Parallel()
	acctest.EachCLI(t, func(t *testing.T, cli acctest.CLI) {
		env := withNode(t, printing(strings.Repeat("step\n", 500)+"done\n"))
		w := env.Workspace(cli, jobHCL("a", 2, `parallelism = 2
  memory   = "1Gi"
  labels   = { team = "ml" }
  triggers = { data = "v1" }`))
		w.MustApply().MustNotWarn()
		w.Attr(address, "succeeded").Is(true)
		w.Attr(address, "logs").Is(strings.Repeat("step\n", 99) + "done\n")
		first := w.Attr(address, "uid").String()

		// Drift in a label, and another spelling of a size, are put right without another run.
		env.Patch("a", &batchv1.Job{}, `{"metadata": {"labels": {"team": "other", "theirs": "kept"}}}`)
		w.Replace("1Gi", "1024Mi").MustApply().MustDo(map[string]string{address: "update"})
		live := &batchv1.Job{}
		if env.Get("a", live); string(live.UID) != first || live.Labels["team"] != "ml" || live.Labels["theirs"] != "kept" {
			t.Errorf("after an update the job is %s, with the labels %v", live.UID, live.Labels)
		}

		env.Delete("a", &batchv1.Job{})
		w.MustPlanEmpty()

		w.Replace("v1", "v2").MustApply().MustDo(map[string]string{address: "replace"})
		if w.Attr(address, "uid").String() == first {
			t.Error("a changed trigger did not run the job again")
		}
		w.MustDestroy()
		if env.Exists("a", live) {
			t.Error("destroy left the job")
		}
	})
}

func TestFailedJobFailsTheApplyAndRunsAgain(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	env := withNode(t, func(pod *corev1.Pod, behavior *sandbox.PodBehavior) {
		switch {
		case mended.Load():
		case pod.Annotations[batchv1.JobCompletionIndexAnnotation] == "1":
			behavior.ExitCode, behavior.Reason, behavior.Log = 137, "OOMKilled", "epoch 3\nCUDA out of memory \xff\n"
		default:
			behavior.RunFor, behavior.Log = time.Hour, "waiting for the other rank\n"
		}
	})
	w := env.Workspace(acctest.Terraform, jobHCL("a", 1, "parallelism = 2"))
	w.Apply().MustFail("GPU job failed", "code 137 (OOMKilled)", "  epoch 3\n  CUDA out of memory \uFFFD")
	w.Attr(address, "status").Is("Failed")

	mended.Store(true)
	w.MustApply().MustDo(map[string]string{address: "replace"})
	w.Attr(address, "succeeded").Is(true)
}

func TestJobIsRefusedOrQueued(t *testing.T) {
	t.Parallel()
	env := withNode(t, printing("ran\n"))
	env.AddPods(sandbox.Pod{Name: "notebook", Node: env.Unique("gpu"), GPUs: sandbox.GPUs{env.GPU: 3}})
	w := env.Workspace(acctest.OpenTofu, jobHCL("a", 5, ""))
	w.MustRefuse("GPU request does not fit", env.GPU)

	apply := w.Config(jobHCL("a", 2, "")).StartApply()
	env.Await("the job to queue", func() bool { return env.Exists("a", &batchv1.Job{}) })
	env.Delete("notebook", &corev1.Pod{})
	apply.Wait().MustSucceed().MustWarn("GPU job will wait for room")
	w.Attr(address, "logs").Is("ran\n")
}

func TestPlanSeesWhatTiesAJobToNodes(t *testing.T) {
	t.Parallel()
	env := withNode(t, printing(""))
	env.AddNodes(sandbox.Node{Name: env.Unique("big"), GPUs: sandbox.GPUs{env.GPU: 8}, Taints: []corev1.Taint{{Key: "reserved", Effect: corev1.TaintEffectNoSchedule}}})
	env.Apply(fmt.Sprintf(`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %[1]s}, handler: nvidia, scheduling: {tolerations: [{key: reserved, operator: Exists}]}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {capacity: {storage: 1Ti}, accessModes: [ReadWriteOnce], local: {path: /data},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[2]s]}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Ti}}}}`,
		env.Namespace, env.Unique("gpu")))

	const class = "runtime_class = local.namespace\n"
	w := env.Workspace(acctest.Terraform, jobHCL("a", 8, class))
	w.MustPlan().MustNotWarn()
	w.Config(jobHCL("a", 8, class+`volumes = { data = { pvc = "data", mount_path = "/data" } }`)).MustRefuse("GPU request does not fit")
}

func TestWaitsNameTheCause(t *testing.T) {
	t.Parallel()
	env := withNode(t, func(pod *corev1.Pod, behavior *sandbox.PodBehavior) {
		if strings.HasPrefix(pod.Name, "image") {
			behavior.Waiting, behavior.WaitingMessage = "ImagePullBackOff", "manifest unknown"
		}
	})
	const unchecked = "capacity_check = \"off\"\n"
	apply := env.Workspace(acctest.Terraform, jobHCL("image", 1, "")+
		jobHCL("account", 1, `service_account = "missing"`)+
		jobHCL("claim", 1, `volumes = { a = { mount_path = "/a", pvc = "missing" } }`)+
		jobHCL("secret", 1, `volumes = { a = { mount_path = "/a", secret = "missing" } }`)+
		jobHCL("room", 5, unchecked+`timeouts = { create = "20s" }`)).StartApply()

	// The sandbox's kubelet writes no events.
	pods := &corev1.PodList{}
	env.Await("the pod that lacks its Secret", func() bool {
		env.List(pods, client.MatchingLabels{batchv1.JobNameLabel: "secret"})
		return len(pods.Items) > 0
	})
	env.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: mount}, type: Warning, reason: FailedMount, message: 'secret "missing" not found',
  firstTimestamp: "2026-01-01T00:00:00Z", lastTimestamp: "2026-01-01T00:00:32Z", involvedObject: {kind: Pod, namespace: %s, uid: %s}}`, env.Namespace, pods.Items[0].UID))

	result := apply.Wait()
	result.MustFail("gpu_job.image", "Gave up", "ImagePullBackOff: manifest unknown")
	result.MustFail("gpu_job.account", "Gave up", `serviceaccount "missing" not found`)
	result.MustFail("gpu_job.claim", "Gave up", `persistentvolumeclaim "missing" not found`)
	result.MustFail("gpu_job.secret", "Gave up", `secret "missing" not found`)
	result.MustFail("gpu_job.room", "timed out after 20s", "Insufficient "+env.GPU, "stays queued")
}

func TestJobsThatAreNotWaitedFor(t *testing.T) {
	t.Parallel()
	var finished sync.Map
	env := withNode(t, func(pod *corev1.Pod, behavior *sandbox.PodBehavior) {
		if _, done := finished.Load(pod.Labels[batchv1.JobNameLabel]); !done {
			behavior.RunFor = time.Hour
		}
		behavior.Log = "result\n"
	})
	const detached = "wait = false\n"
	w := env.Workspace(acctest.Terraform, jobHCL("kept", 1, detached)+jobHCL("cleaned", 1, detached)+
		jobHCL("expiring", 1, detached+"ttl_seconds_after_finished = 0")+jobHCL("killed", 1, detached+"triggers = { run = 1 }"))
	w.MustApply()
	w.Attr("gpu_job.kept", "succeeded").Is(false)

	for _, name := range []string{"kept", "cleaned", "expiring"} {
		finished.Store(name, true)
	}
	env.Await("three jobs to complete", func() bool {
		events, completed := &corev1.EventList{}, 0
		env.List(events)
		for _, event := range events.Items {
			if event.Reason == "Completed" {
				completed++
			}
		}
		return completed == 3
	})
	for _, name := range []string{"cleaned", "expiring", "killed"} {
		if env.Exists(name, &batchv1.Job{}) {
			env.Delete(name, &batchv1.Job{})
		}
	}
	w.MustApply().MustDo(map[string]string{}).MustWarn("Job's end was not seen", env.Namespace+"/killed")
	w.Attr("gpu_job.killed", "status").Is("Removed")
	w.Attr("gpu_job.kept", "logs").Is("result\n")
	w.Attr("gpu_job.cleaned", "succeeded").Is(true)

	w.Replace("run = 1", "run = 2").MustApply().MustDo(map[string]string{"gpu_job.killed": "replace"})
	uid := w.Attr("gpu_job.killed", "uid").String()
	w.MustDestroy()
	pods := &corev1.PodList{}
	env.List(pods)
	for _, pod := range pods.Items {
		if pod.Labels[batchv1.ControllerUidLabel] == uid {
			t.Errorf("destroy returned while pod %s held its GPU", pod.Name)
		}
	}
}

// The old job is destroyed only after the new one is made, as when queued jobs have taken every slot.
func TestQueuedJobGivesWayToARelease(t *testing.T) {
	t.Parallel()
	env := withNode(t, func(pod *corev1.Pod, behavior *sandbox.PodBehavior) {
		if behavior.ExitCode = 1; pod.Labels[batchv1.JobNameLabel] == "old" {
			behavior.RunFor = time.Hour
		}
	})
	w := env.Workspace(acctest.Terraform, jobHCL("a", 4, "wait = false\nlifecycle { create_before_destroy = true }")).Replace(`name      = "a"`, `name = "old"`)
	w.MustApply()
	w.Replace(`name = "old"`, `name = "new"`).Replace("wait = false", "").MustApply().MustWarn("GPU work is still pending", env.Namespace+"/new")
	env.Await("the new job to fail", func() bool {
		live := &batchv1.Job{}
		env.Get("new", live)
		return slices.ContainsFunc(live.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobFailed })
	})
	w.MustPlanEmpty().MustWarn("GPU job has failed")
}

func TestImportDoesNotRunTheJobAgain(t *testing.T) {
	t.Parallel()
	env := withNode(t, printing("old run\n"))
	env.Apply(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {backoffLimit: 0, template: {spec: {
  restartPolicy: Never, tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}], volumes: [{name: work, emptyDir: {}}],
  containers: [{name: cuda, image: registry.example/work, args: [go], volumeMounts: [{name: work, mountPath: /work}], resources: {limits: {%s: 1, cpu: 500m}}}]}}}}`, env.GPU))
	live := &batchv1.Job{}
	env.Await("the job to finish", func() bool { env.Get("a", live); return live.Status.CompletionTime != nil })

	w := env.Workspace(acctest.Terraform, jobHCL("a", 1, `args = ["go"]
  cpu      = 0.5
  volumes  = { work = { mount_path = "/work", read_only = false } }
  triggers = { data = "v1" }`))
	w.Apply().MustFail("Object already exists", "terraform import")
	w.Write("jobs.tfquery.hcl", fmt.Sprintf("list \"gpu_job\" \"all\" {\n  provider = gpu\n  config { namespace = %q }\n}", env.Namespace))
	if found := w.Run("query", "-no-color").MustSucceed().Stdout; !strings.Contains(found, env.Namespace+"/a") {
		t.Errorf("the query does not find the job:\n%s", found)
	}

	w.Write("import.tf", "import {\n  to = gpu_job.a\n  identity = { namespace = local.namespace, name = \"a\" }\n}")
	w.MustApply()
	w.Attr(address, "uid").Is(live.UID)
	w.Attr(address, "logs").Is("old run\n")
	w.Attr(address, "owner").Is(env.Owner)
	w.MustPlanEmpty()
	w.Replace("v1", "v2").MustPlan().MustDo(map[string]string{address: "replace"})

	// The source's state has the form that its provider writes, but names this one, so that the test needs no other.
	w.Write("terraform.tfstate", fmt.Sprintf(`{"version": 4, "serial": 1, "lineage": "moved", "resources": [{"mode": "managed", "type": "kubectl_manifest", "name": "old",
  "provider": "provider[\"registry.terraform.io/gpuplan/gpu\"]",
  "instances": [{"attributes": {"namespace": %q, "yaml_body": "{apiVersion: batch/v1, kind: Job, metadata: {name: a}}"}}]}]}`, env.Namespace))
	w.Write("import.tf", "moved {\n  from = kubectl_manifest.old\n  to = gpu_job.a\n}").MustApply().MustDo(map[string]string{address: "update"})
	w.Attr(address, "uid").Is(live.UID)
	w.Attr(address, "logs").Is("old run\n")
}

func TestNameLeavesRoomForThePodIndex(t *testing.T) {
	t.Parallel()
	env := withNode(t, printing(""))
	named := func(length, pods int) string {
		return jobHCL(strings.Repeat("a", length), 1, fmt.Sprintf("wait = false\nparallelism = %d", pods))
	}
	w := env.Workspace(acctest.OpenTofu, named(63, 2)+named(61, 11))
	refused := w.Plan()
	refused.MustFail("Invalid value for name", "from 63 characters to 61")
	refused.MustFail("Invalid value for name", "from 61 characters to 60")
	w.Config(named(63, 1) + named(61, 10)).MustApply()
}

func TestBadJobValues(t *testing.T) {
	t.Parallel()
	cases := map[string]string{
		`memory = "16GB"`:                                   `Write "16Gi"`,
		`parallelism = 1e9`:                                 "between 1 and 10000",
		`env = { "A=B" = "c" }`:                             "not the name of a variable",
		`labels = { job-name = "b" }`:                       `"job-name" is reserved`,
		`labels = { controller-uid = "b" }`:                 `"controller-uid" is reserved`,
		`labels = { "batch.kubernetes.io/job-name" = "b" }`: `"batch.kubernetes.io/job-name" is reserved`,
		`working_dir = "src"`:                               "not an absolute path",
		`volumes = { a = { mount_path = "/a", pvc = "a", secret = "b" } }`:     "cannot be set beside volumes.a.pvc",
		`volumes = { a = { mount_path = "/a" }, b = { mount_path = "/a/" } }`:  "volumes.a is already mounted",
		`volumes = { a = { mount_path = "/a", pvc = "a", sub_path = "../" } }`: "not a path inside the volume",
	}
	var hcl strings.Builder
	for setting := range cases {
		hcl.WriteString(jobHCL(fmt.Sprint("a", hcl.Len()), 1, setting))
	}
	result := acctest.Shared(t).Workspace(acctest.Terraform, hcl.String()).Plan()
	for _, want := range cases {
		result.MustFail(want)
	}
}
