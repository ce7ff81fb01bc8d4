// Package job runs a container with GPUs to its end, as a batch Job.
package job

import (
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/inventory"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const containerName = "main"

// The name and the place of the volume that Job.ShmSize adds.
const (
	ShmVolume = "shm"
	ShmPath   = "/dev/shm"
)

// Kubernetes expands $(NAME) in a variable's value and halves $$, which would change a password.
var (
	literal     = strings.NewReplacer("$$", "$$$$", "$(", "$$(")
	fromLiteral = strings.NewReplacer("$$", "$")
)

// State is how far a job has come.
type State string

// The states.
const (
	Pending   State = "Pending"
	Running   State = "Running"
	Succeeded State = "Succeeded"
	Failed    State = "Failed"
	// Removed is a job that left the cluster before its end was seen.
	Removed State = "Removed"
)

// Finished reports whether the job will never run again.
func (s State) Finished() bool { return s == Succeeded || s == Failed || s == Removed }

// Job is a batch Job of one container. A zero field leaves the matter to the cluster.
type Job struct {
	workload.Ref
	UID   types.UID
	Owner string

	Image      string
	Command    []string
	Args       []string
	WorkingDir string
	Env        map[string]string
	// EnvSecrets names Secrets whose keys all become variables.
	EnvSecrets []string

	// GPUs, CPU and Memory are those of each pod, as both request and limit.
	GPUs                 model.Resources
	CPU, Memory, ShmSize resource.Quantity
	Volumes              map[string]Volume

	// Parallelism is how many pods run side by side, each once.
	Parallelism int32
	Retries     int32
	// TTLSeconds is how long the cluster keeps the job once it has finished.
	TTLSeconds *int32

	ImagePullSecrets []string
	ServiceAccount   string
	RuntimeClass     string
	NodeSelector     map[string]string
	// Tolerations leaves out those of the GPU taints, which every job has.
	Tolerations []corev1.Toleration
	Labels      map[string]string

	State State
}

// Volume is an existing claim, ConfigMap or Secret, or with none of them an empty directory.
type Volume struct {
	MountPath, SubPath     string
	PVC, ConfigMap, Secret string
	ReadOnly               bool
}

// ID names the job in the capacity check.
func (j Job) ID() model.ID {
	return model.ID{Kind: model.KindJob, Namespace: j.Namespace, Name: j.Name}
}

func (j Job) object() *batchv1.Job {
	labels := map[string]string{workload.OwnerLabel: j.Owner}
	maps.Copy(labels, j.Labels)
	object := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: j.Namespace, Name: j.Name, Labels: labels},
		Spec: batchv1.JobSpec{
			Parallelism: &j.Parallelism, Completions: &j.Parallelism, BackoffLimit: &j.Retries, TTLSecondsAfterFinished: j.TTLSeconds,
			// A retry must not want a second set of GPUs while the first pod is still ending.
			PodReplacementPolicy: new(batchv1.Failed),
			Template:             corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: j.podSpec()},
		},
	}
	if j.Parallelism > 1 {
		object.Spec.CompletionMode = new(batchv1.IndexedCompletion)
	}
	return object
}

func (j Job) podSpec() corev1.PodSpec {
	container := corev1.Container{
		Name: containerName, Image: j.Image, Command: j.Command, Args: j.Args, WorkingDir: j.WorkingDir,
		Resources: corev1.ResourceRequirements{Requests: j.resources(), Limits: j.resources()},
	}
	for _, name := range slices.Sorted(maps.Keys(j.Env)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: literal.Replace(j.Env[name])})
	}
	for _, name := range j.EnvSecrets {
		container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}})
	}

	// Without Never, a failed container's log would go with its pod.
	pod := corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: j.ServiceAccount,
		NodeSelector: j.NodeSelector, Tolerations: slices.Concat(j.gpuTolerations(), j.Tolerations),
	}
	if j.RuntimeClass != "" {
		pod.RuntimeClassName = &j.RuntimeClass
	}
	for _, name := range j.ImagePullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	for _, name := range slices.Sorted(maps.Keys(j.Volumes)) {
		v := j.Volumes[name]
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: v.source()})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: v.MountPath, SubPath: v.SubPath, ReadOnly: v.ReadOnly})
	}
	if !j.ShmSize.IsZero() {
		memory := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: &j.ShmSize}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: ShmVolume, VolumeSource: corev1.VolumeSource{EmptyDir: memory}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: ShmVolume, MountPath: ShmPath})
	}
	pod.Containers = []corev1.Container{container}
	return pod
}

func (j Job) resources() corev1.ResourceList {
	list := corev1.ResourceList{corev1.ResourceCPU: j.CPU, corev1.ResourceMemory: j.Memory}
	maps.DeleteFunc(list, func(_ corev1.ResourceName, amount resource.Quantity) bool { return amount.IsZero() })
	for name, count := range j.GPUs {
		list[corev1.ResourceName(name)] = *resource.NewQuantity(count, resource.DecimalSI)
	}
	return list
}

// gpuTolerations covers both customs: a taint named after the resource, and
// nvidia.com/gpu also on nodes that offer slices.
func (j Job) gpuTolerations() (tolerations []corev1.Toleration) {
	if len(j.GPUs) == 0 {
		return nil
	}
	keys := append(slices.Collect(maps.Keys(j.GPUs)), inventory.WholeGPU)
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	}
	return tolerations
}

func (v Volume) source() corev1.VolumeSource {
	switch {
	case v.PVC != "":
		return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: v.PVC, ReadOnly: v.ReadOnly}}
	case v.ConfigMap != "":
		return corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: v.ConfigMap}}}
	case v.Secret != "":
		return corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: v.Secret}}
	}
	return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
}
