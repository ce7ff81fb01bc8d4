package job

import (
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// fromObject reads as much of any Job as Job can express, from its first container.
func fromObject(object *batchv1.Job) Job {
	pod := object.Spec.Template.Spec
	container := pod.Containers[0] // The API server admits no Job without one.
	j := Job{
		Ref: workload.Ref{Namespace: object.Namespace, Name: object.Name}, UID: object.UID, Owner: object.Labels[workload.OwnerLabel],
		Image: container.Image, Command: container.Command, Args: container.Args, WorkingDir: container.WorkingDir,
		Env: map[string]string{}, GPUs: model.Resources{}, Volumes: map[string]Volume{},
		Parallelism: ptr.Deref(object.Spec.Parallelism, 1), Retries: ptr.Deref(object.Spec.BackoffLimit, 0), TTLSeconds: object.Spec.TTLSecondsAfterFinished,
		ServiceAccount: pod.ServiceAccountName, RuntimeClass: ptr.Deref(pod.RuntimeClassName, ""), NodeSelector: pod.NodeSelector,
		Labels: object.Labels, State: stateOf(object),
	}
	j.readEnv(container)
	j.readResources(container.Resources.Limits)
	j.readResources(container.Resources.Requests)
	for _, mount := range container.VolumeMounts {
		if i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }); i >= 0 {
			j.readVolume(mount, pod.Volumes[i].VolumeSource)
		}
	}
	for _, secret := range pod.ImagePullSecrets {
		j.ImagePullSecrets = append(j.ImagePullSecrets, secret.Name)
	}
	implied := j.gpuTolerations()
	j.Tolerations = slices.DeleteFunc(slices.Clone(pod.Tolerations), func(t corev1.Toleration) bool { return slices.Contains(implied, t) })
	return j
}

func (j *Job) readEnv(container corev1.Container) {
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			j.Env[variable.Name] = fromLiteral.Replace(variable.Value)
		}
	}
	for _, source := range container.EnvFrom {
		if source.SecretRef != nil {
			j.EnvSecrets = append(j.EnvSecrets, source.SecretRef.Name)
		}
	}
}

func (j *Job) readResources(list corev1.ResourceList) {
	for name, amount := range list {
		switch {
		case name == corev1.ResourceCPU:
			j.CPU = amount
		case name == corev1.ResourceMemory:
			j.Memory = amount
		case strings.Contains(string(name), "/") && !amount.IsZero():
			j.GPUs[string(name)] = amount.Value()
		}
	}
}

func (j *Job) readVolume(mount corev1.VolumeMount, source corev1.VolumeSource) {
	v := Volume{MountPath: mount.MountPath, SubPath: mount.SubPath, ReadOnly: mount.ReadOnly}
	switch {
	case source.PersistentVolumeClaim != nil:
		v.PVC = source.PersistentVolumeClaim.ClaimName
	case source.ConfigMap != nil:
		v.ConfigMap = source.ConfigMap.Name
	case source.Secret != nil:
		v.Secret = source.Secret.SecretName
	case source.EmptyDir == nil:
		return
	case mount.MountPath == ShmPath && source.EmptyDir.SizeLimit != nil:
		j.ShmSize = *source.EmptyDir.SizeLimit
		return
	}
	j.Volumes[mount.Name] = v
}

func stateOf(object *batchv1.Job) State {
	switch {
	case condition(object, batchv1.JobComplete) != nil:
		return Succeeded
	case condition(object, batchv1.JobFailed) != nil:
		return Failed
	case ptr.Deref(object.Status.Ready, 0)+object.Status.Succeeded+object.Status.Failed > 0:
		return Running
	}
	return Pending
}

func condition(object *batchv1.Job, kind batchv1.JobConditionType) *batchv1.JobCondition {
	for i, c := range object.Status.Conditions {
		if c.Type == kind && c.Status == corev1.ConditionTrue {
			return &object.Status.Conditions[i]
		}
	}
	return nil
}
