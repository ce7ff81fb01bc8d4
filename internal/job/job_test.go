package job

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func training() Job {
	return Job{
		Ref: workload.Ref{Namespace: "ml", Name: "train"}, Owner: "us", Image: "registry.example/work",
		Command: []string{"torchrun"}, Args: []string{"train.py"}, WorkingDir: "/code", Env: map[string]string{"A": "1"}, EnvSecrets: []string{"keys"},
		GPUs: model.Resources{"nvidia.com/mig-1g.10gb": 2}, CPU: resource.MustParse("1500m"), Memory: resource.MustParse("1Gi"), ShmSize: resource.MustParse("2Gi"),
		Volumes: map[string]Volume{
			"data": {MountPath: "/data", PVC: "data", SubPath: "v1", ReadOnly: true}, "code": {MountPath: "/code", ConfigMap: "code"},
			"keys": {MountPath: "/keys", Secret: "keys"}, "scratch": {MountPath: "/scratch"},
		},
		Parallelism: 2, Retries: 1, ImagePullSecrets: []string{"registry"}, ServiceAccount: "trainer", RuntimeClass: "nvidia",
		NodeSelector: map[string]string{"pool": "a"}, Tolerations: []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}},
	}
}

func TestAnImportedJobIsTheSameRun(t *testing.T) {
	want := training()
	if got := fromObject(want.object()); !SameRun(want, got) || len(got.Tolerations) != 1 || got.Owner != "us" {
		t.Errorf("got\n%+v, want\n%+v", got, want)
	}
}

func TestSameRun(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*Job)
		same   bool
	}{
		"spelling":    {func(j *Job) { j.Memory = resource.MustParse("1024Mi") }, true},
		"metadata":    {func(j *Job) { j.Owner, j.Labels, j.TTLSeconds = "them", map[string]string{"a": "b"}, new(int32(1)) }, true},
		"GPUs":        {func(j *Job) { j.GPUs["nvidia.com/mig-1g.10gb"]++ }, false},
		"parallelism": {func(j *Job) { j.Parallelism++ }, false},
		"no args":     {func(j *Job) { j.Args = nil }, false},
		"name":        {func(j *Job) { j.Name = "other" }, false},
	} {
		changed := training()
		if tc.change(&changed); SameRun(training(), changed) != tc.same {
			t.Errorf("%s: want SameRun to be %t", name, tc.same)
		}
	}
}

// expand is the kubelet's rule for a variable's value, with every reference resolving.
func expand(value string) string {
	var out strings.Builder
	for i := 0; i < len(value); i++ {
		end := strings.IndexByte(value[i:], ')')
		switch {
		case strings.HasPrefix(value[i:], "$$"):
			out.WriteByte('$')
			i++
		case strings.HasPrefix(value[i:], "$(") && end > 0:
			out.WriteString("expanded")
			i += end
		default:
			out.WriteByte(value[i])
		}
	}
	return out.String()
}

func TestEnvReachesTheContainerAsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		j := training()
		j.Env["A"] = rapid.StringMatching(`[$()Aé ]{0,10}`).Draw(t, "value")
		object := j.object()
		if got := expand(object.Spec.Template.Spec.Containers[0].Env[0].Value); got != j.Env["A"] {
			t.Fatalf("the container sees %q", got)
		}
		if got := fromObject(object).Env["A"]; got != j.Env["A"] {
			t.Fatalf("an import reads %q", got)
		}
	})
}
