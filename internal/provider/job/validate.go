package job

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// checkPodHostnames repeats the API server's rule for an indexed Job, whose pods have the hostnames NAME-INDEX.
func checkPodHostnames(name string, parallelism int64) error {
	if parallelism < 2 {
		return nil
	}
	suffix := "-" + strconv.FormatInt(parallelism-1, 10)
	longest := validation.DNS1123LabelMaxLength - len(suffix)
	if len(name) <= longest {
		return nil
	}
	return workload.Invalid("name",
		"with parallelism = %d, the last pod's hostname is the name followed by %q, and must fit in %d characters. "+
			"Shorten the name from %d characters to %d",
		parallelism, suffix, validation.DNS1123LabelMaxLength, len(name), longest)
}

// checkJobLabelKey refuses the labels by which Kubernetes ties pods to their Job.
func checkJobLabelKey(key string) error {
	if key == "job-name" || key == "controller-uid" || strings.HasPrefix(key, "batch.kubernetes.io/") {
		return fmt.Errorf("%.80q is reserved for the labels that Kubernetes gives a Job's pods. Remove it", key)
	}
	return nil
}

func checkEnvName(name string) error {
	if problems := validation.IsRelaxedEnvVarName(name); len(problems) > 0 {
		return fmt.Errorf("%.80q is not the name of a variable: %s", name, problems[0])
	}
	return nil
}

func checkAbsolutePath(text string) error {
	if !path.IsAbs(text) {
		return fmt.Errorf("%.200q is not an absolute path. Start it with /", text)
	}
	return nil
}

func checkSubPath(text string) error {
	if path.IsAbs(text) || slices.Contains(strings.Split(text, "/"), "..") {
		return fmt.Errorf("%.200q is not a path inside the volume. Write it without a leading / and without a .. step", text)
	}
	return nil
}
