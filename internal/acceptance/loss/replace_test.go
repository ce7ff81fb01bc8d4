package loss

import (
	"fmt"
	"strings"
	"testing"

	kubevirtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hypershiftsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
)

func TestReplacementThatNamesAnythingMissingOrTaken(t *testing.T) {
	eachPlatform(t, func(s site) {
		const newImage = `boot_disk = { image = "https://images.example/os-2.img" }`
		cases := map[string]struct{ lines, want string }{
			"type":  {newImage + "\n" + `instance_type = "absent-type"`, "absent-type"},
			"class": {`boot_disk = { ` + image + `, storage_class = "absent-class" }`, "absent-class"},
			"clone": {`boot_disk = { clone_pvc = "absent-clone" }`, "absent-clone"},
			"pvc":   {newImage + "\n" + `data_disks = { d = { pvc = "absent-pvc" } }`, "absent-pvc"},
			"space": {`namespace = "absent-namespace"`, "absent-namespace"},
			"taken": {`name = "other"`, "Another object has the name"},
			"late":  {newImage + "\n" + `cpu = length(timestamp())`, "will not be known until apply"},
		}
		if s.platform == "kubevirt" {
			cases["source"] = struct{ lines, want string }{`boot_disk = { data_source = "absent-source" }`, "absent-source"}
		}
		s.workspace(s.vm("other", "running = false")).MustApply()
		var before, after []string
		for name, c := range cases {
			before, after = append(before, s.vm(name, "running = false")), append(after, s.vm(name, "running = false", c.lines))
		}
		w := s.workspace(before...)
		w.MustApply()
		result := w.Config(strings.Join(after, "")).Plan()
		for name, c := range cases {
			mustFailAt(result, "gpu_virtual_machine."+name, cannotMake, c.want, "destroy -refresh=false")
		}
		w.MustDestroy("-refresh=false")
	})
}

func TestTaintedAndReplacedVMs(t *testing.T) {
	t.Parallel()
	acctest.EachCLI(t, func(t *testing.T, cli acctest.CLI) {
		s := newSite(t, "kubevirt", cli)
		w := s.workspace(s.vm("a", "deletion_protection = true"))
		w.MustApply()
		boot := s.volumeOf(w, "boot")
		w.Plan("-replace=" + vmA).MustFail("protected from deletion")
		w.Run("taint", vmA).MustSucceed()
		w.MustRefuse("protected from deletion", "untaint")
		w.Run("untaint", vmA).MustSucceed()
		w.Config(s.vm("a")).MustApply()

		const missing = `data_disks = { d = { pvc = "absent" } }`
		w.Config(s.vm("a", missing, `update_policy = "restart"`)).Plan("-replace="+vmA).MustFail(cannotMake, "absent")
		w.Run("taint", vmA).MustSucceed()
		w.MustRefuse(cannotMake, "absent")
		w.Config(s.vm("a")).MustPlan().MustWarn("will be deleted", quoted(boot))
		w.MustPlan("-refresh=false").MustWarn("will be deleted", quoted(boot))

		// Under a new name the plan is not shown the old VM, so apply guards it.
		w.Config(s.vm("a", `name = "new"`, missing)).Apply().MustFail(cannotMake, "absent")
		w.Config(s.vm("a", `name = "new"`)).MustApply().MustWarn("were not deleted", quoted(boot))
		second := s.volumeOf(w, "boot")
		w.MustDestroy().MustWarn("will be deleted", quoted(second))
		s.mustKeep(second, boot)
	})
}

func TestUnknownValuesReplaceNothing(t *testing.T) {
	t.Parallel()
	acctest.EachCLI(t, func(t *testing.T, cli acctest.CLI) {
		s := newSite(t, "kubevirt", cli)
		s.Apply(hypershiftsim.Cluster("main", ""))
		w := s.workspace(`
resource "terraform_data" "cfg" {
  input = { note = "one", image = "https://images.example/os-1.img", name = "a", namespace = local.namespace, cluster = "main" }
}
locals { cfg = terraform_data.cfg.output }
resource "gpu_job" "a" {
  name      = "job"
  namespace = local.cfg.namespace
  image     = "registry.example/${local.cfg.name}"
  gpus      = { (local.gpu) = 1 }
  triggers  = { cluster = local.cfg.cluster }
}
resource "gpu_node_pool" "a" {
  name      = local.cfg.name
  namespace = local.cfg.namespace
  cluster   = local.cfg.cluster
  replicas  = 0
}`, s.vm("a", "name = local.cfg.name", "namespace = local.cfg.namespace", "boot_disk = { image = local.cfg.image }"))
		w.MustApply()
		uids := map[string]string{vmA: "", "gpu_job.a": "", "gpu_node_pool.a": ""}
		for address := range uids {
			uids[address] = w.Attr(address, "uid").String()
		}
		unchanged := func() {
			t.Helper()
			for address, uid := range uids {
				w.Attr(address, "uid").Is(uid)
			}
		}
		result := w.Replace(`"one"`, `"two"`).MustApply()
		result.MustDo(map[string]string{"terraform_data.cfg": "update", vmA: "update", "gpu_job.a": "update", "gpu_node_pool.a": "update"})
		result.MustWarn("Apply may stop", "boot_disk.image and name and namespace")
		unchanged()

		result = w.Replace("os-1", "os-2").Apply()
		result.MustFail("Replacement was not in the plan", "boot_disk.image", "plan again")
		mustNotSay(t, result, "bug in the provider")
		unchanged()
		w.MustPlan("-refresh=false").MustDo(map[string]string{vmA: "replace"})
	})
}

func TestCreateBeforeDestroyOnAFullNode(t *testing.T) {
	s := onKubeVirt(t)
	kubevirt.OnImport(func(dv *cdiv1.DataVolume, outcome *kubevirtsim.Import) {
		if dv.Namespace == s.Namespace && strings.HasPrefix(dv.Name, "broken") {
			outcome.Failure = "manifest unknown"
		}
	})
	vm := func(lines ...string) string {
		return s.vm("a", append(lines, "gpus = { (local.gpu) = 2 }", `timeouts = { delete = "10s" }`, "lifecycle { create_before_destroy = true }")...)
	}
	w := s.workspace(vm())
	w.MustApply()
	first := s.volumeOf(w, "boot")
	w.Config(vm(`name = "typo"`, `boot_disk = { pvc = "absent" }`)).MustRefuse(cannotMake, "absent")
	w.Config(vm()).Replace("os-1", "os-2").Apply().MustFail("already exists", "remove create_before_destroy")

	w.Config(vm(`name = "second"`)).MustApply()
	second := s.volumeOf(w, "boot")
	s.mustKeep(first, second)

	// Only apply can find out that an image does not import.
	w.Config(vm(`name = "broken"`)).Apply().MustFail("Successor does not start", "manifest unknown", "keeps its disks")
	s.Await("the old VM to run again", func() bool {
		var old kubevirtv1.VirtualMachine
		return s.Exists("second", &old) && old.Status.PrintableStatus == kubevirtv1.VirtualMachineStatusRunning
	})
	s.mustKeep(first, second)
}

func TestPoolReplacement(t *testing.T) {
	s := onKubeVirt(t)
	s.Apply(hypershiftsim.Cluster("main", ""))
	const pool = `
resource "gpu_node_pool" "a" {
  name      = "a"
  namespace = local.namespace
  cluster   = "main"
  gpus      = { (local.gpu) = 1 }
  memory    = "16Gi"
  replicas  = 2
  hypershift = { auto_repair = true }
  # policy
}`
	w := s.workspace(pool)
	w.MustApply()
	w.Replace(`name      = "a"`, `name      = "b"`).MustRefuse("would replace the pool's nodes", "change to name")
	w.Replace("# policy", `update_policy = "roll"`).MustPlan().MustWarn("Nodes of pool " + s.Namespace + "/main/a will be replaced")
	w.Replace(`"main"`, `"mian"`).MustRefuse(cannotMake, `no cluster "mian"`)

	// Deleting a line undoes it, under the same policy.
	w.Config(pool).Replace(`memory    = "16Gi"`, "").MustRefuse("would replace the pool's nodes", "memory")
	w.Replace("# policy", `update_policy = "roll"`).Replace("replicas  = 2", "").Replace("hypershift = { auto_repair = true }", "").MustApply()
	w.MustPlanEmpty()
	w.Attr("gpu_node_pool.a", "memory").Is("8Gi")
	w.Attr("gpu_node_pool.a", "replicas").Is(1)
	w.Attr("gpu_node_pool.a", "hypershift", "auto_repair").Is(false)
}

func TestReplacingAnImportedVM(t *testing.T) {
	s := onKubeVirt(t)
	s.applyFile("testdata/replace-drops-imported-settings.yaml")
	w := s.workspace(s.importBlock(vmA, "desk"), s.vm("a",
		`name = "desk"`, "cpu = 4", `memory = "8Gi"`, "gpus = { (local.gpu) = 1 }", `boot_disk = { pvc = "desk-root" }`))
	w.MustApply()
	w.Plan("-replace="+vmA).MustFail("would drop settings", "cloud_init, networks", "tpm", "macAddress", "bus")

	// The way on that the refusal names.
	w.MustDestroy("-target=" + vmA)
	w.Replace(s.importBlock(vmA, "desk"), "").MustApply()
}

func TestImportThatChangesNothingEnds(t *testing.T) {
	s := onKubeVirt(t)
	w := s.workspace(s.vm("a", "running = false", "timeouts = null"))
	w.MustApply()
	w.Run("state", "rm", vmA).MustSucceed()
	w.Import(vmA, s.Namespace+"/a").MustSucceed()
	w.MustApply().MustDo(map[string]string{})
	w.Replace("os-1", "os-2").MustPlan().MustDo(map[string]string{vmA: "replace"})
}

func TestImportNeverReplaces(t *testing.T) {
	t.Parallel()
	s := newSite(t, "cozystack", acctest.Terraform)
	s.Apply(fmt.Sprintf("{apiVersion: %s, kind: VMDisk, metadata: {name: a-boot}, spec: {storage: 8Gi}}", cozystacksim.Apps))
	s.Apply(fmt.Sprintf("{apiVersion: %s, kind: VMInstance, metadata: {name: a}, spec: {disks: [{name: a-boot}]}}", cozystacksim.Apps))
	w := s.workspace(s.importBlock(vmA, "a"), s.vm("a", `instance_type = "u1.medium"`))
	w.MustRefuse("Import would replace the VM", "boot_disk.image")
	w.Replace(image, `pvc = "a-boot"`).MustApply()
	w.Replace(`pvc = "a-boot"`, image).MustRefuse(cannotMake, "VMDisk "+s.Namespace+"/a-boot already exists")
}

func TestSavedPlanDeletesOnlyWhatItNamed(t *testing.T) {
	s := onKubeVirt(t)
	const first = "lifecycle { create_before_destroy = true }"
	const temp = `data_disks = { temp = { size = "1Gi", delete_with_vm = true } }`
	w := s.workspace(s.vm("a", first, temp))
	w.MustApply()
	boot, deleted := s.volumeOf(w, "boot"), s.volumeOf(w, "temp")
	w.Config(s.vm("a", first, `name = "new"`, "boot_disk = { "+image+", delete_with_vm = false }"))
	w.Run("plan", "-out=saved").MustSucceed()
	w.MustPlan("-destroy").MustWarn("will be deleted", quoted(boot))
	w.Run("apply", "saved").MustSucceed()
	s.mustKeep(deleted, boot)
}

func TestUnfinishedJobIsNotStoppedForOneThatCannotStart(t *testing.T) {
	s := onKubeVirt(t)
	w := s.workspace(`
resource "gpu_job" "a" {
  name           = "a"
  namespace      = local.namespace
  image          = "registry.example/work"
  gpus           = { (local.gpu) = 3 }
  capacity_check = "off"
  wait           = false
  # more
}`)
	w.MustApply()
	w.Replace("# more", `volumes = { data = { mount_path = "/data", pvc = "absent" } }`).MustRefuse(cannotMake, `PersistentVolumeClaim "absent"`)
}
