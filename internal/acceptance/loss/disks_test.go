package loss

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcsim"
)

func TestDisksThatOthersListAreSpared(t *testing.T) {
	eachPlatform(t, func(s site) {
		a := s.vm("a", "running = false", `data_disks = {
			handed = { size = "1Gi", delete_with_vm = true }, unused = { size = "1Gi", delete_with_vm = true }
			mounted = { size = "1Gi", delete_with_vm = true }
		}`)
		w := s.workspace(a, s.vm("b", "running = false"))
		w.MustApply()
		boot, handed := s.volumeOf(w, "boot"), s.volumeOf(w, "handed")
		unused, mounted := s.volumeOf(w, "unused"), s.volumeOf(w, "mounted")
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: reader}, spec: {nodeSelector: {no: node},
  containers: [{name: c, image: c}], volumes: [{name: v, persistentVolumeClaim: {claimName: %s}}]}}`, mounted.name))
		b := s.vm("b", "running = false", fmt.Sprintf("data_disks = { old = { pvc = %q }, handed = { pvc = %q } }", boot.name, handed.name))

		// In one apply, nothing would make b take the disks before a goes.
		w.Config(b).MustRefuse("Plan deletes a disk that it needs", "delete_with_vm = false")
		w.Config(a + b).MustApply()
		w.Plan("-replace="+vmA).MustFail(cannotMake, quoted(handed), "another key")
		w.Replace(`handed = { size = "1Gi", delete_with_vm = true }, `, "").MustApply().MustWarn("is spared", quoted(handed), "VM ")
		result := w.Config(b).MustApply()
		result.MustWarn("is spared", quoted(boot))
		result.MustWarn("is spared", quoted(mounted), "pod reader")
		result.MustWarn("will be deleted", quoted(unused))
		s.mustKeep(unused, boot, handed, mounted)
		w.MustPlanEmpty()

		// A spared disk does not come back to a namesake while b has it.
		w.Config(a+b).MustRefuse("data_disks.handed", "uses now")
	})
}

func TestKeptBootDisk(t *testing.T) {
	eachPlatform(t, func(s site) {
		const disks = `data_disks = { data = { size = "1Gi" }, temp = { size = "1Gi", delete_with_vm = true } }`
		keeping := "boot_disk = { " + image + ", delete_with_vm = false }"
		w := s.workspace(s.vm("a", disks))
		w.MustApply()
		boot, data, temp := s.volumeOf(w, "boot"), s.volumeOf(w, "data"), s.volumeOf(w, "temp")
		carried := s.vm("a", `name = "renamed"`, fmt.Sprintf("boot_disk = { pvc = %q }", boot.name))
		cloned := s.vm("a", `name = "renamed"`, fmt.Sprintf("boot_disk = { clone_pvc = %q }", boot.name))
		w.Config(carried).MustRefuse("Plan deletes a disk that it needs", boot.name, "delete_with_vm = false", "volume_names")
		w.Config(cloned).MustRefuse("Plan deletes a disk that it needs", boot.name)
		w.Config(s.vm("a", `name = "renamed"`, disks)).MustPlan().MustWarn("gets new disks", quoted(data))

		w.Config(s.vm("a", disks, keeping)).MustApply().MustDo(map[string]string{vmA: "update"})
		w.MustApply("-replace=" + vmA)
		s.mustKeep(temp, boot, data)
		w.Attr(vmA, "volume_names", "boot").Is(boot.name)

		// Another image needs another disk, and the kept one stays.
		temp = s.volumeOf(w, "temp")
		result := w.Replace("os-1", "os-2").MustApply()
		result.MustWarn("A kept disk comes back", "a-data")
		result.MustWarn("It leaves the boot disk (32Gi, PVC " + quoted(boot) + ") in")
		s.mustKeep(temp, boot, data)
		second := s.volumeOf(w, "boot")

		// Deleting the line lets the disk go with the VM again.
		w.Replace(", delete_with_vm = false", "").MustApply().MustDo(map[string]string{vmA: "update"})
		w.Config(carried).MustApply().MustWarn("will be deleted", quoted(second))
		s.mustKeep(second, boot, data)
		w.MustPlanEmpty()
		w.Attr(vmA, "volume_names", "boot").Is(boot.name)
	})
}

func TestNamesThatCollide(t *testing.T) {
	eachPlatform(t, func(s site) {
		first := s.vm("a", "running = false", `data_disks = { b-c = { size = "1Gi" } }`)
		second := s.vm("a-b", "running = false", `data_disks = { c = { size = "1Gi" } }`)
		w := s.workspace(first, second)
		w.MustRefuse("Two VMs need one name", "a-b-c")
		w.Config(s.vm("a")+s.vm("b", `name = "a"`)).MustRefuse("Two resources have one name", s.Namespace+"/a")
		if s.platform != "kubevirt" {
			return
		}
		const exposed = "external = { ports = [22] }"
		result := w.Config(s.vm("a", `name = "1x"`, exposed) + s.vm("b", `name = "vm-1x"`, exposed) +
			s.vm("c", `data_disks = { twenty-characters-or-more = { size = "1Gi" }, twenty-characters-or-so = { size = "1Gi" } }`)).Plan()
		result.MustFail("Two VMs need one name", "Service "+s.Namespace+"/vm-1x-external")
		result.MustFail("the first 20 characters")
	})
}

func TestDiskDeletedUnderARunningGuest(t *testing.T) {
	eachPlatform(t, func(s site) {
		w := s.workspace(s.vm("a", `update_policy = "restart"`, `data_disks = { data = { size = "1Gi" } }`))
		w.MustApply()
		data := s.volumeOf(w, "data")
		disk := &unstructured.Unstructured{}
		disk.SetGroupVersionKind(map[string]schema.GroupVersionKind{
			"kubevirt":  cdiv1.SchemeGroupVersion.WithKind("DataVolume"),
			"cozystack": cozystacksim.Apps.WithKind("VMDisk"),
			"gdc":       gdcsim.VirtualMachineDisks.Object().GroupVersionKind(),
		}[s.platform])
		s.Delete("a-data", disk)
		s.Await("the PVC to be on its way out", func() bool { return !s.has(data) })

		w.MustPlanEmpty().MustWarn("was deleted outside Terraform", quoted(data), "Copy the data out")
		w.Replace("cpu = 2", "cpu = 4").MustRefuse("could lose a deleted disk's data")
		w.Replace(`data = { size = "1Gi" }`, "").MustApply()
		w.MustPlanEmpty()
	})
}

func TestRestartWaitsForWhatIsMissing(t *testing.T) {
	s := onKubeVirt(t)
	w := s.workspace(s.vm("a", `update_policy = "restart"`))
	w.MustApply()
	result := w.Config(s.vm("a", `update_policy = "restart"`, `data_disks = { d = { pvc = "absent" } }`)).Apply()
	result.MustWarn("VM " + s.Namespace + "/a will restart")
	result.MustFail("could not start again", "absent", "left running")
	w.Config(s.vm("a", `update_policy = "restart"`)).MustPlanEmpty().MustNotWarn()
}

func TestDataDiskOfAVMWithAnotherKindOfBootDisk(t *testing.T) {
	s := onKubeVirt(t)
	s.applyFile("testdata/hostdisk-boot-data-disk.yaml")
	s.Apply(`{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: diskless},
  spec: {runStrategy: Halted, template: {spec: {domain: {devices: {}, memory: {guest: 1Gi}}}}}}`)
	w := s.workspace(s.importBlock(`gpu_virtual_machine.a["hostdisk"]`, "hostdisk"), s.importBlock(`gpu_virtual_machine.a["diskless"]`, "diskless"), `
resource "gpu_virtual_machine" "a" {
  for_each      = toset(["hostdisk", "diskless"])
  name          = each.key
  namespace     = local.namespace
  update_policy = "restart"
  data_disks    = { data = { size = "1Gi" } }
}`)
	w.MustApply()
	w.MustPlanEmpty()
	w.Attr(`gpu_virtual_machine.a["hostdisk"]`, "volume_names").Is(`{"data":"hostdisk-data"}`)
	w.Attr(`gpu_virtual_machine.a["diskless"]`, "volume_names").Is(`{"data":"diskless-data"}`)
}

func TestImportedTemplateThatIsAttachedByItsPVC(t *testing.T) {
	s := onKubeVirt(t)
	const template = "{metadata: {name: %s}, spec: {source: {blank: {}}, storage: {resources: {requests: {storage: 1Gi}}}}}"
	s.Apply(fmt.Sprintf(`{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: a}, spec: {runStrategy: Halted,
  dataVolumeTemplates: [`+template+", "+template+", "+template+`],
  template: {spec: {domain: {devices: {}, memory: {guest: 1Gi}}, volumes: [{name: root, dataVolume: {name: root}},
    {name: boot, persistentVolumeClaim: {claimName: one}}, {name: two, persistentVolumeClaim: {claimName: two}}]}}}}`, "root", "one", "two"))
	w := s.workspace(s.importBlock(vmA, "a"), `
resource "gpu_virtual_machine" "a" {
  name       = "a"
  namespace  = local.namespace
  data_disks = { boot = { pvc = "one" }, two = { pvc = "two" } }
}`)
	w.MustApply()
	root, one, two := s.volumeOf(w, "boot"), s.volumeOf(w, "data_disks.boot"), s.volumeOf(w, "two")
	w.Replace(`, two = { pvc = "two" }`, "").MustApply()
	w.MustDestroy().MustWarn("will be deleted", quoted(root))
	s.mustKeep(root, one, two)
}
