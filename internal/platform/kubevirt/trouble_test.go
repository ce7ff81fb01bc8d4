package kubevirt

import (
	"strings"
	"testing"

	kubevirtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func fromYAML[T any](t *testing.T, text string) *T {
	t.Helper()
	var value *T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestTrouble(t *testing.T) {
	const stopped = "{created: true, printableStatus: Stopped}"
	for name, test := range map[string]struct{ strategy, status, instance, want string }{
		"paused":         {"Always", "{}", `{phase: Running, conditions: [{type: Paused, status: "True"}]}`, ""},
		"halted":         {"Halted", "{}", "", ""},
		"never started":  {"Manual", "{}", "", ""},
		"guest shut off": {"Once", stopped, "{phase: Succeeded}", ""},
		"guest failed":   {"Once", stopped, "{phase: Failed, nodeName: a}", "failed on node a"},
		"crash loop":     {"Always", "{printableStatus: CrashLoopBackOff}", "", "does not: CrashLoopBackOff"},
		"awaits a rerun": {"RerunOnFailure", "{stateChangeRequests: [{action: Start}]}", "", "should run"},
		"image": {"Always", "{}", `{phase: Scheduling, conditions: [
			{type: Synchronized, status: "False", reason: ErrImagePull, message: token}]}`, "does not: ErrImagePull"},
	} {
		object := fromYAML[kubevirtv1.VirtualMachine](t, "{spec: {runStrategy: "+test.strategy+"}, status: "+test.status+"}")
		var instance *kubevirtv1.VirtualMachineInstance
		if test.instance != "" {
			instance = fromYAML[kubevirtv1.VirtualMachineInstance](t, "{status: "+test.instance+"}")
		}
		got := troubleOf(object, instance)
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") || strings.Contains(got, "token") {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
