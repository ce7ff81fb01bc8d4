package vm

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
)

func TestDisksGrowAndNeverShrink(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config(`data_disks = { data = { size = "100Gi" }, rigid = { size = "7Gi", storage_class = "fixed" } }`))
	w.MustApply()
	first := instanceOf(env).UID

	w.Replace("20Gi", "40Gi").Replace("100Gi", "1Ti").MustApply().MustDo(updates())
	w.MustPlanEmpty()
	same(t, "sizes", []string{bootClaim(env).Spec.Resources.Requests.Storage().String(), claim(env, "vm-data").Spec.Resources.Requests.Storage().String()}, []string{"40Gi", "1Ti"})
	same(t, "instance", instanceOf(env).UID, first)

	result := w.Replace("40Gi", "39Gi").Replace("1Ti", "500Gi").Replace(`"fixed"`, `"replicated"`).Plan()
	result.MustFail("boot_disk.size", "cannot shrink")
	result.MustFail("data_disks.data.size", `Write "1Ti" or more`)
	result.MustFail("data_disks.rigid.storage_class", "cannot change its class")
	w.Replace("39Gi", "40Gi").Replace("500Gi", "1Ti").Replace(`"replicated"`, `"fixed"`).Replace("7Gi", "8Gi").MustRefuse("data_disks.rigid.size", "does not allow volume expansion")

	// CDI's overhead is no drift, but an expansion by hand is.
	w.Replace("8Gi", "7Gi")
	env.Patch("vm-data", &corev1.PersistentVolumeClaim{}, `{"spec":{"resources":{"requests":{"storage":"1084Gi"}}}}`)
	w.MustPlanEmpty()
	env.Patch("vm-data", &corev1.PersistentVolumeClaim{}, `{"spec":{"resources":{"requests":{"storage":"2Ti"}}}}`)
	w.MustRefuse(`Write "2Ti" or more`)
}

func TestWhichDisksGoWithTheVM(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, cli acctest.CLI) {
		env := newEnv(t)
		w := env.Workspace(cli, config(`
			cloud_init = "#cloud-config"
			data_disks = { kept = { size = "10Gi" }, temp = { size = "5Gi", delete_with_vm = true } }`))
		w.MustApply()
		boot, kept, temp := bootClaim(env), claim(env, "vm-kept").UID, claim(env, "vm-temp").UID

		result := w.Replace("ubuntu:24.04", "ubuntu:26.04").Replace("10Gi", "12Gi").MustApply().MustDo(map[string]string{address: "replace"})
		result.MustWarn("will be deleted", `the boot disk (20Gi, PVC "`+boot.Name+`") and data disk temp (5Gi, PVC "vm-temp")`)
		result.MustWarn("A kept disk comes back", "vm-kept (10Gi)")
		w.MustPlanEmpty()
		env.Await("the old boot disk to go", func() bool { return !env.Exists(boot.Name, boot) })
		same(t, "kept disk", claim(env, "vm-kept").UID, kept)
		same(t, "kept disk's size", claim(env, "vm-kept").Spec.Resources.Requests.Storage().String(), "12Gi")
		if claim(env, "vm-temp").UID == temp {
			t.Fatal("the disk with delete_with_vm outlived its VM")
		}

		boot = bootClaim(env)
		w.MustDestroy().MustWarn("are kept", "data disk kept (12Gi")
		env.Await("the boot disk to go", func() bool { return !env.Exists(boot.Name, boot) })
		same(t, "temp exists", env.Exists("vm-temp", &corev1.PersistentVolumeClaim{}), false)
		same(t, "kept disk", claim(env, "vm-kept").UID, kept)

		w.Replace("12Gi", "11Gi").MustRefuse("data_disks.kept.size", "cannot shrink")
	})
}

func TestDetachingDisks(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	const disks = `data_disks = {
		a = { size = "1Gi", delete_with_vm = %t }, b = { size = "2Gi", delete_with_vm = %t }
		c = { size = "3Gi", delete_with_vm = true }, d = { size = "4Gi" }
	}`
	w := env.Workspace(acctest.Terraform, config(fmt.Sprintf(disks, true, false)))
	w.MustApply()
	w.Config(config(fmt.Sprintf(disks, false, true))).MustApply()
	w.MustPlanEmpty()

	w.Config(config("data_disks = {}")).MustRefuse("Change needs a restart", "data_disks")
	result := w.Config(`resource "terraform_data" "later" { input = "vm-d" }` + "\n" + config(`
		data_disks    = { renamed = { pvc = "vm-c" }, d = { pvc = terraform_data.later.output } }
		update_policy = "restart"`)).MustApply()
	result.MustWarn("will be deleted", "data disk b")
	result.MustWarn("are kept", "data disk a")
	w.MustPlanEmpty()
	same(t, "volumes", len(instanceOf(env).Spec.Volumes), 3)
	env.Await("b to go", func() bool { return !env.Exists("vm-b", &cdiv1.DataVolume{}) })
	w.MustDestroy()
	for _, name := range []string{"vm-a", "vm-c"} {
		var kept cdiv1.DataVolume
		env.Get(name, &kept)
		same(t, "owners of "+name, kept.OwnerReferences, nil)
	}
}

func TestBootSources(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	env.Apply(existingClaim("golden"))
	env.Apply(existingClaim("own"))
	env.Apply(fmt.Sprintf(`{apiVersion: cdi.kubevirt.io/v1beta1, kind: DataSource, metadata: {name: ubuntu}, spec: {source: {pvc: {name: golden, namespace: %s}}}}`, env.Namespace))
	w := env.Workspace(acctest.OpenTofu, `
		resource "gpu_virtual_machine" "vm" {
			for_each = {
				source    = { data_source = "ubuntu" }
				clone     = { clone_pvc = "${local.namespace}/golden", size = "5Gi" }
				existing  = { pvc = "own" }
				ephemeral = { image = "docker://example.com/os:1", ephemeral = true }
			}
			name          = each.key
			namespace     = local.namespace
			instance_type = "u1.small"
			boot_disk     = each.value
		}`)
	w.MustApply()
	w.MustPlanEmpty()
	same(t, "sources", []string{
		storedVM(env, "source").Spec.DataVolumeTemplates[0].Spec.SourceRef.Name,
		storedVM(env, "clone").Spec.DataVolumeTemplates[0].Spec.Source.PVC.Name,
		storedVM(env, "existing").Spec.Template.Spec.Volumes[0].PersistentVolumeClaim.ClaimName,
		storedVM(env, "ephemeral").Spec.Template.Spec.Volumes[0].ContainerDisk.Image,
	}, []string{"ubuntu", "golden", "own", "example.com/os:1"})

	w.Replace(`"ubuntu"`, `"${local.namespace}/ubuntu"`).MustApply().MustDo(map[string]string{address + `["source"]`: "update"})
	w.MustDestroy()
	claim(env, "own")
}
