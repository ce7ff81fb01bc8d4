package vm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
)

type badValue struct {
	// line is where the error must point, and beside holds any other settings.
	line, beside string
	want         string
}

// mustRefuseAll plans all of the VMs at once.
func mustRefuseAll(t *testing.T, w *acctest.Workspace, cases []badValue) {
	t.Helper()
	var hcl strings.Builder
	for i, c := range cases {
		vm := strings.Replace(config(c.line+"\n"+c.beside), `"vm" {`, fmt.Sprintf(`"vm%d" {`, i), 1)
		hcl.WriteString(strings.Replace(vm, `name = "vm"`, fmt.Sprintf(`name = "vm%d"`, i), 1))
	}
	result := w.Config(hcl.String()).Plan()
	for i, c := range cases {
		failure := result.MustFail(fmt.Sprintf("%s%d ", address, i), c.want)
		// OpenTofu points at the whole block for a nested attribute.
		if attribute, _, _ := strings.Cut(c.line, " "); strings.TrimSpace(failure.Snippet.Code) != c.line && !strings.Contains(failure.Summary, attribute+".") {
			t.Errorf("want the error on %s, got %s", c.line, failure)
		}
	}
}

func TestBadValuesNeedNoCluster(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, cli acctest.CLI) {
		mustRefuseAll(t, acctest.Shared(t).Workspace(cli, ""), []badValue{
			{line: `gpus = { "nvidia.com/gpu" = -1 }`, want: "Write a whole number from 0 to 1024"},
			{line: `gpus = { "nvidia.com/gpu" = 1000000000 }`, want: "from 0 to 1024"},
			{line: `gpus = { "nvidia.com/gpu" = 0.5 }`, want: "Write a whole number"},
			{line: `memory = "16"`, want: `Write a unit, such as "16Gi"`},
			{line: `memory = "16GB"`, want: `Write "16Gi"`},
			{line: `memory = "512m"`, want: `Write "512Mi"`},
			{line: `memory = "lots"`, want: `such as "16Gi"`},
			{line: `name = "My_VM"`, want: `such as "my-vm"`},
			{line: `cpu = 4`, beside: `instance_type = "u1.large"`, want: "Keep instance_type, or keep cpu and memory"},
			{line: `boot_disk = { image = "docker://a", pvc = "b" }`, want: "one source"},
			{line: `boot_disk = { image = "docker://a", ephemeral = true, storage_class = "b" }`, want: "has no volume"},
			{line: `boot_disk = { image = "docker://a", ephemeral = true, size = "1Gi" }`, want: "has no volume"},
			{line: `data_disks = { a = {} }`, want: "needs a size"},
			{line: `external = { ports = [22], source_ranges = ["192.0.2.7"] }`, want: `Write "192.0.2.7/32"`},
			{line: `external = { ports = [22], whole_ip = true }`, want: "Keep one"},
			{line: `ssh_keys = ["~/.ssh/id.pub"]`, want: "use file()"},
			{line: `ssh_keys = ["-----BEGIN OPENSSH PRIVATE KEY-----"]`, want: "private key"},
			{line: `labels = { "gpuplan.io/owner" = "x" }`, want: "the provider's own"},
			{line: `cloud_init = format("%010000000d", 1)`, want: "the limit is 512 KiB"},
		})
	})
}

func TestBadValuesForTheCluster(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, "")
	mustRefuseAll(t, w, []badValue{
		{line: `boot_disk = { image = "quay.io/containerdisks/ubuntu" }`, want: "put docker:// before it"},
		{line: `boot_disk = {}`, want: "needs one of image"},
		{line: `memory = "1500Mi"`, beside: `hugepages = "1Gi"`, want: "whole number of 1Gi hugepages"},
		{line: `platform = "vmware"`, want: "kubevirt"},
		{line: `instance_profile = "ubunto"`, want: "ubuntu"},
		{line: `tolerations = [{ value = "x" }]`, want: `operator = "Exists"`},
		{line: `data_disks = { boot = { size = "1Gi" } }`, want: "Choose another name"},
		{line: `data_disks = { public = { size = "1Gi" } }`, want: "Choose another name"},
		{line: `data_disks = { default = { size = "1Gi" } }`, want: "Choose another name"},
		{line: `instance_profile = "windows.11"`, beside: `cpu = 1`, want: "at least 2 vCPUs"},
		{line: `instance_profile = "ubuntu"`, beside: `instance_type = "u1.micro"`, want: "at least 2Gi of memory, and the VM has 1Gi"},
		{line: `hugepages = "1Gi"`, beside: `instance_type = "u1.nano"`, want: "whole number of 1Gi hugepages"},
	})

	misspelt := strings.Replace(env.GPU, "H100", "H10O", 1)
	bare := strings.ToLower(strings.Replace(env.GPU, ".com/", "-", 1))
	for _, c := range []badValue{
		{line: fmt.Sprintf(`gpus = { %q = 1 }`, misspelt), want: env.GPU},
		{line: fmt.Sprintf(`gpus = { %q = 1 }`, bare), want: env.GPU},
		{line: fmt.Sprintf(`gpus = { %q = 1 }`, bare), beside: "running = false", want: env.GPU},
	} {
		mustRefuseAll(t, w, []badValue{c})
	}
}
