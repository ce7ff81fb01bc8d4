package platform

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestTroubleThatAPodShows(t *testing.T) {
	for name, test := range map[string]struct {
		shouldRun    bool
		status, want string
	}{
		"paused": {true, `{phase: Running, conditions: [{type: kubevirt.io/virtual-machine-unpaused, status: "False"}]}`, ""},

		"guest shut off":     {false, "{phase: Succeeded}", ""},
		"guest failed":       {false, "{phase: Failed}", "its guest failed"},
		"failed, and to run": {true, "{phase: Failed}", "it has no pod"},
		"image": {
			true, "{phase: Pending, containerStatuses: [{state: {waiting: {reason: ErrImagePull, message: token}}}]}",
			"does not: ErrImagePull",
		},
	} {
		var pod corev1.Pod
		if err := yaml.UnmarshalStrict([]byte(test.status), &pod.Status); err != nil {
			t.Fatal(err)
		}
		got := Guest{&pod}.Trouble(test.shouldRun, "")
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") || strings.Contains(got, "token") {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
