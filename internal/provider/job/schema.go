package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/float64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/gpuplan/terraform-provider-gpu/internal/job"
	"github.com/gpuplan/terraform-provider-gpu/internal/podstatus"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfschema"
	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const (
	maxJobPods    = 10_000
	maxJobRetries = 1000
	rerunsJob     = " A change runs the job again."
)

// jobRunAttributes are those that Kubernetes cannot change in a Job that exists.
var jobRunAttributes = []string{
	"name", "namespace", "image", "command", "args", "working_dir", "env", "env_from_secrets", "gpus", "cpu", "memory", "shm_size",
	"volumes", "parallelism", "retries", "image_pull_secrets", "service_account", "runtime_class", "node_selector", "tolerations",
}

func jobText(description string, check tfschema.CheckString) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, MarkdownDescription: description + rerunsJob, Validators: tfschema.ValidatedBy(check)}
}

func jobTexts(description string, validators ...validator.List) schema.ListAttribute {
	return schema.ListAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: description + rerunsJob, Validators: validators}
}

func (k kind) Schema(ctx context.Context) schema.Schema {
	count := func(description string, least, most int64) schema.Int64Attribute {
		return schema.Int64Attribute{
			Optional: true, Computed: true, Default: int64default.StaticInt64(least), Validators: tfschema.Between(least, most),
			MarkdownDescription: fmt.Sprintf("%s From %d, the default, to %d.%s", description, least, most, rerunsJob),
		}
	}
	gpus := tfschema.GPUsAttribute("The GPUs of each pod, by resource name. The job tolerates `NoSchedule` taints of these names and of `nvidia.com/gpu`." + rerunsJob)
	gpus.Required, gpus.Optional, gpus.Computed = true, false, false
	objectNames := listvalidator.ValueStringsAre(tfschema.CheckString(tfschema.CheckObjectName))
	labels := tfschema.LabelsAttribute("Labels of the Job and its pods. "+
		"`job-name`, `controller-uid` and the keys under `batch.kubernetes.io/` are reserved. "+
		"A change reaches the Job in place, and the pods of its next run.", false)
	labels.Validators = append(labels.Validators, mapvalidator.KeysAre(tfschema.CheckString(checkJobLabelKey)))

	return schema.Schema{
		MarkdownDescription: "A batch Job with GPUs, run once to its end.\n\n" +
			"Plan refuses a job that can never fit, and warns of one that must queue. A job that fails fails the apply with the end of its log, " +
			"and the next apply runs it again. A job that has left the cluster, finished or not, does not run again until it is replaced. Replacing or destroying a job stops it.",
		Attributes: map[string]schema.Attribute{
			"name":        tfschema.RequiredString("The Job's name. With `parallelism`, `NAME-INDEX` must fit in 63 characters."+rerunsJob, tfschema.CheckName),
			"namespace":   tfschema.RequiredString("The namespace, which must exist."+rerunsJob, tfschema.CheckName),
			"image":       tfschema.RequiredString("The container's image."+rerunsJob, tfschema.CheckImage),
			"command":     jobTexts("Replaces the image's entrypoint. No shell reads it, but Kubernetes expands `$(NAME)` from the environment, and `$$` to `$`."),
			"args":        jobTexts("Replaces the image's arguments. They are expanded as `command` is."),
			"working_dir": jobText("The directory to start in.", checkAbsolutePath),
			"env": schema.MapAttribute{
				Optional: true, ElementType: types.StringType, Validators: []validator.Map{mapvalidator.KeysAre(tfschema.CheckString(checkEnvName))},
				MarkdownDescription: "Environment variables, passed as written. Whoever can read the Job can read them: use `env_from_secrets` for secrets. " +
					"In errors and warnings, the values of `env` are replaced by `***`." + rerunsJob,
			},
			"env_from_secrets": jobTexts("Secrets whose keys all become environment variables.", objectNames),
			"gpus":             gpus,
			"cpu": schema.Float64Attribute{
				Optional: true, Validators: []validator.Float64{float64validator.Between(0.001, tfschema.MaxCPUs)},
				MarkdownDescription: "The cores of each pod, such as `8` or `0.5`, as request and limit." + rerunsJob,
			},
			"memory":             jobText("The memory of each pod, such as `64Gi`, as request and limit.", tfschema.CheckSize),
			"shm_size":           jobText("The size of `/dev/shm`. The default of 64Mi is too small for PyTorch's data loaders and NCCL. What is used of it counts against `memory`.", tfschema.CheckSize),
			"volumes":            jobVolumesAttribute(),
			"parallelism":        count("How many pods run side by side, each once. Above 1, each finds its number in `JOB_COMPLETION_INDEX`.", 1, maxJobPods),
			"retries":            count("How many failed pods are made again before the job fails.", 0, maxJobRetries),
			"image_pull_secrets": jobTexts("Secrets that hold the registry's credentials.", objectNames),
			"service_account":    jobText("The pods' ServiceAccount.", tfschema.CheckObjectName),
			"runtime_class":      jobText("The RuntimeClass, usually `nvidia`, where NVIDIA's runtime is not the nodes' default.", tfschema.CheckObjectName),
			"node_selector":      tfschema.LabelsAttribute("Labels that the nodes must have."+rerunsJob, false),
			"tolerations":        tfschema.TolerationsAttribute("Further taints to tolerate."+rerunsJob, false),
			"triggers":           schema.MapAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: "Any values, such as a data set's version." + rerunsJob},

			"labels": labels,
			"ttl_seconds_after_finished": schema.Int64Attribute{
				Optional: true, Validators: tfschema.Between(0, math.MaxInt32),
				MarkdownDescription: "When the cluster deletes the finished job and its logs. Unset, it stays. A change is made in place.",
			},
			"wait": tfschema.FlagAttribute("Whether apply waits for the job's end, which `timeouts.create` must leave time for. Defaults to `true`. "+
				"A job that queues for GPUs which the same apply has yet to release is left queued, with a warning, so that the release can go ahead. "+
				"A change touches nothing in the cluster.", true),
			"capacity_check": tfschema.CapacityCheckAttribute(),
			"timeouts":       tfschema.TimeoutsAttribute(ctx, k.Describe().Timeout),

			"owner":     tfschema.OwnerAttribute(),
			"uid":       tfschema.ComputedString("The Job's UID, which is new for each run."),
			"status":    tfschema.ComputedString("`Pending`, `Running`, `Succeeded` or `Failed`; or `Removed` if the job left the cluster before a refresh saw its end."),
			"succeeded": schema.BoolAttribute{Computed: true, MarkdownDescription: "Whether the job has been seen to succeed."},
			"logs": schema.StringAttribute{
				Computed: true, Sensitive: true,
				MarkdownDescription: fmt.Sprintf("The last %d lines, and at most %d KiB, of the log of a finished job: "+
					"that of the pod that failed, or else of the first. It is stored in the state as it was printed, "+
					"and is sensitive because a job may print a secret.", podstatus.TailLines, podstatus.TailBytes>>10),
			},
		},
	}
}

func jobVolumesAttribute() schema.MapNestedAttribute {
	return schema.MapNestedAttribute{
		Optional: true, Validators: []validator.Map{mapvalidator.KeysAre(tfschema.CheckString(tfschema.CheckName))},
		MarkdownDescription: "Volumes by name. One without `pvc`, `config_map` or `secret` is an empty directory that goes with its pod." + rerunsJob,
		NestedObject: schema.NestedAttributeObject{Validators: tfschema.Requiring("mount_path"), Attributes: map[string]schema.Attribute{
			"mount_path": schema.StringAttribute{Optional: true, Validators: tfschema.ValidatedBy(checkAbsolutePath), MarkdownDescription: "Where the container sees it. Required." + rerunsJob},
			"sub_path":   jobText("The part of the volume to mount.", checkSubPath),
			"pvc":        jobText("An existing PersistentVolumeClaim, which is never deleted.", tfschema.CheckObjectName),
			"config_map": jobText("An existing ConfigMap.", tfschema.CheckObjectName),
			"secret":     jobText("An existing Secret.", tfschema.CheckObjectName),
			"read_only":  schema.BoolAttribute{Optional: true, MarkdownDescription: "Whether to mount it read-only." + rerunsJob},
		}},
	}
}

func (kind) Validate(config tfvalue.Configuration) error {
	errs := []error{checkPodHostnames(config.Text("name"), config.Number("parallelism"))}
	mounted := map[string]string{}
	if config.Written("shm_size") {
		mounted[job.ShmPath] = "shm_size"
	}
	for _, name := range slices.Sorted(maps.Keys(tfvalue.Children(tfvalue.ValueAt(config.Raw, "volumes")))) {
		volume := "volumes." + name
		errs = append(errs, config.Conflict("Give each its own volume", volume+".pvc", volume+".config_map", volume+".secret"))
		if name == job.ShmVolume && config.Given("shm_size") {
			errs = append(errs, workload.Invalid(volume, "shm_size makes a volume of this name. Choose another"))
		}
		if at := config.Text(volume + ".mount_path"); at != "" {
			if other, taken := mounted[path.Clean(at)]; taken {
				errs = append(errs, workload.Invalid(volume+".mount_path", "%s is already mounted at %s", other, at))
			}
			mounted[path.Clean(at)] = volume
		}
	}
	return errors.Join(errs...)
}
