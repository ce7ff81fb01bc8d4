package job_test

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/podstatus"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

// Each part of these holds "s3cr", so that one search finds any leak.
const (
	token = "s3cr-first-half-s3cr-second-half"
	key   = "s3cr-line-one\ns3cr-line-two\ns3cr-line-three"
)

// refuseQuotingEnv has the API server refuse the job "denied", with a message that quotes its variables.
func refuseQuotingEnv(t *testing.T, env *acctest.Env) {
	env.Apply(fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}]}
  validations:
    - expression: object.metadata.namespace != "%[1]s" || object.metadata.name != "denied"
      messageExpression: '"no plain " + object.spec.template.spec.containers[0].env[1].value + " here"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, env.Namespace))

	probe := batchv1.Job{}
	probe.Namespace, probe.Name = env.Namespace, "denied"
	probe.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	probe.Spec.Template.Spec.Containers = []corev1.Container{{Name: "main", Image: "probe"}}
	env.Await("the policy to be in force", func() bool {
		err := env.Cluster.Client.Create(t.Context(), probe.DeepCopy(), client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy")
	})
}

func TestEnvValuesAreNeverPrinted(t *testing.T) {
	t.Parallel()
	const keptOfToken = "s3cr-second-half"
	logs := map[string]string{
		"whole": "using " + token + " and " + key + "\n",
		"lines": key + strings.Repeat("\nstep", podstatus.TailLines-2) + "\n",
		"bytes": token + " " + strings.Repeat("x", podstatus.TailBytes-len(keptOfToken)-1),
	}
	env := withNode(t, func(pod *corev1.Pod, behavior *sandbox.PodBehavior) {
		name := pod.Labels[batchv1.JobNameLabel]
		behavior.ExitCode, behavior.Log = 1, logs[name]
		if name == "stuck" {
			behavior.Waiting, behavior.WaitingMessage = "CreateContainerError", "cannot set "+token+" here"
		}
	})
	refuseQuotingEnv(t, env)

	const secrets = `env = { KEY = var.key, TOKEN = var.token, VERBOSE = "1" }` + "\n"
	hcl := "variable \"key\" { sensitive = true }\nvariable \"token\" { sensitive = true }\n" +
		jobHCL("stuck", 1, secrets+`timeouts = { create = "20s" }`) + jobHCL("denied", 1, secrets) +
		jobHCL("whole", 1, secrets) + jobHCL("lines", 1, secrets) + jobHCL("bytes", 1, secrets)
	w := env.Workspace(acctest.Terraform, hcl).Var("token", token).Var("key", key)
	apply := w.Apply()
	apply.MustFail("gpu_job.whole", "exited with code 1", "using *** and ***\n  ***\n  ***")
	apply.MustFail("gpu_job.lines", "ends:\n\n  ***\n  ***\n  step")
	apply.MustFail("gpu_job.bytes", "ends:\n\n  *** xxx")
	apply.MustFail("gpu_job.stuck", "cannot set *** here")
	apply.MustFail("gpu_job.denied", "no plain *** here")
	w.Attr("gpu_job.whole", "logs").Is(logs["whole"])

	// The failed jobs are replaced, so the next plan shows their attributes.
	diff := w.Run("plan", "-no-color").MustSucceed()
	w.Replace(`"registry.example/work"`, `"https://${var.token}@registry.example/work"`)
	badImage := w.Plan()
	badImage.MustFail("has no scheme")
	for _, result := range []*acctest.Result{apply, diff, badImage} {
		if strings.Contains(result.Stdout+result.Stderr, "s3cr") {
			t.Errorf("a secret is in the output of %s", result)
		}
	}
}
