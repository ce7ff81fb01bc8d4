package vm

import (
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
)

// drives names the kind of drive that the VM's user data is on, and then that of its keys.
func drives(env *acctest.Env) (kinds []string) {
	spec := storedVM(env, "vm").Spec.Template.Spec
	add := func(noCloud, configDrive bool) {
		if noCloud {
			kinds = append(kinds, "NoCloud")
		}
		if configDrive {
			kinds = append(kinds, "config drive")
		}
	}
	for _, volume := range spec.Volumes {
		add(volume.CloudInitNoCloud != nil, volume.CloudInitConfigDrive != nil)
	}
	for _, credential := range spec.AccessCredentials {
		method := credential.SSHPublicKey.PropagationMethod
		add(method.NoCloud != nil, method.ConfigDrive != nil)
	}
	return kinds
}

func TestIgnitionGoesOnAConfigDrive(t *testing.T) {
	t.Parallel()
	const ignition, cloudConfig = `jsonencode({ ignition = { version = "3.2.0" } })`, `"#cloud-config\n"`
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config("ssh_keys = [\"ssh-ed25519 AAAA\"]\ncloud_init = "+ignition))
	w.MustApply()
	same(t, "drives", drives(env), []string{"config drive", "config drive"})
	same(t, "user data", secret(env, "vm-cloud-init")["userdata"], `{"ignition":{"version":"3.2.0"}}`)

	w.Replace(ignition, cloudConfig).MustApply()
	same(t, "drives", drives(env), []string{"NoCloud", "NoCloud"})

	w.Replace(cloudConfig, ignition).MustApply()
	w.MustPlanEmpty()
	same(t, "drives", drives(env), []string{"config drive", "config drive"})
}
