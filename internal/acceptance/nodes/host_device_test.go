package nodes_test

import (
	"fmt"
	"reflect"
	"testing"

	kubevirtv1 "kubevirt.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/hcosim"
)

func (r *rig) kubeVirt() *kubevirtv1.KubeVirt {
	r.t.Helper()
	kv := &kubevirtv1.KubeVirt{}
	acctest.Must(r.t, r.Cluster.Client.Get(r.t.Context(), client.ObjectKey{Namespace: "kubevirt", Name: "kubevirt"}, kv))
	return kv
}

func (r *rig) permitted() *kubevirtv1.PermittedHostDevices {
	return r.kubeVirt().Spec.Configuration.PermittedHostDevices
}

func (r *rig) mustPermit(want *kubevirtv1.PermittedHostDevices) {
	r.t.Helper()
	if got := r.permitted(); !reflect.DeepEqual(got, want) {
		r.t.Errorf("permittedHostDevices is %+v, want %+v", got, want)
	}
}

func hostDeviceOf(name, resource, settings string) string {
	return resourceOf("gpu_host_device", name, fmt.Sprintf("resource_name = %q\n%s", resource, settings))
}

// devices is the HCL of some entries, whose PCI ids start with a vendor.
func devices(count int, vendor string) string {
	return fmt.Sprintf(`resource "gpu_host_device" "many" {
  count         = %d
  resource_name = "example.com/%s-${count.index}"
  pci_id        = format("%[2]s:%%04x", count.index)
}
`, count, vendor)
}

func TestHostDevicesInParallel(t *testing.T) {
	r := newRig(t)
	r.permit(`{pciHostDevices: [{pciVendorSelector: "10DE:1EB8", resourceName: nvidia.com/T4}, {pciVendorSelector: "8086:56c0", resourceName: intel.com/flex}],
	  usb: [{resourceName: example.com/dongle, selectors: [{vendor: "46f4", product: "0001"}]}]}`)
	before := r.permitted()

	// Two states edit the list at once, and one of them takes an entry over.
	w := r.workspace(acctest.Terraform, devices(20, "aaaa")+hostDeviceOf("t4", "nvidia.com/T4", "external_resource_provider = true"))
	other := r.workspace(acctest.OpenTofu, devices(5, "bbbb"))
	other.Env["GPU_OWNER"] = "other"
	apply := w.StartApply("-parallelism=20")
	other.MustApply()
	apply.Wait().MustSucceed().MustNotWarn()
	if list := r.permitted(); len(list.PciHostDevices) != 27 || !list.PciHostDevices[0].ExternalResourceProvider || !reflect.DeepEqual(list.USB, before.USB) {
		t.Fatalf("permittedHostDevices is %+v", list)
	}
	w.Attr("gpu_host_device.t4", "pci_id").Is("10DE:1EB8")
	w.Attr("gpu_host_device.many[0]", "external_resource_provider").Is(false)
	w.As(r.planner).MustPlanEmpty()

	other.Write("more.tf", hostDeviceOf("unknown", "example.com/mystery", "")+hostDeviceOf("held", "nvidia.com/T4", "")+
		hostDeviceOf("renamed", "intel.com/other", `pci_id = "8086:56C0"`)+hostDeviceOf("reselected", "intel.com/flex", `pci_id = "8086:0bda"`))
	mustRefuseEach(t, other, map[string][]string{
		"gpu_host_device.unknown":    {"does not tell which device it is"},
		"gpu_host_device.held":       {"managed by the Terraform state with the owner"},
		"gpu_host_device.renamed":    {"already lists 8086:56C0 as intel.com/flex"},
		"gpu_host_device.reselected": {"already permits intel.com/flex as 8086:56c0"},
	})

	other.Write("more.tf", "").MustDestroy()
	w.As(r.applier).MustDestroy("-parallelism=20")
	r.mustPermit(before)
	if annotations := r.kubeVirt().Annotations; annotations["gpuplan.io/host-devices"] != "" {
		t.Errorf("the annotations %v are left", annotations)
	}
}

const stoppedVM = `
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: legacy}
spec:
  runStrategy: Halted
  template:
    spec:
      domain:
        memory: {guest: 1Gi}
        devices: {gpus: [{name: a, deviceName: amd.com/MI300X}]}
`

func TestFirstHostDevice(t *testing.T) {
	r := newRig(t)
	r.Apply(stoppedVM)
	w := r.workspace(acctest.Terraform, exampleFile(t, "resources/gpu_host_device/resource.tf"))
	w.MustRefuse("Devices in use would be locked out", "amd.com/MI300X   "+r.Namespace+"/legacy", `allow_lockout = ["amd.com/MI300X"]`)

	w.Replace(`resource_name = "nvidia`, "allow_lockout = [\"amd.com/MI300X\"]\nresource_name = \"nvidia").MustApply()
	w.Attr("gpu_host_device.h100", "pci_id").Is("10de:2330")
	// The operator's plugin advertises NVIDIA's names.
	w.Attr("gpu_host_device.h100", "external_resource_provider").Is(true)
	r.mustImportCleanly(exampleFile(t, "resources/gpu_host_device/import-by-identity.tf"), map[string]string{"gpu_host_device.h100": "import"})

	r.permit(`{mediatedDevices: [{mdevNameSelector: NVIDIA A10-4Q, resourceName: nvidia.com/NVIDIA_A10-12Q, externalResourceProvider: true}],
	  pciHostDevices: [{pciVendorSelector: "1002:74A1", resourceName: amd.com/MI300X}]}`)
	w.MustApply().MustDo(map[string]string{"gpu_host_device.h100": "create", "gpu_host_device.vgpu": "update"})
	if list := r.permitted(); len(list.PciHostDevices) != 2 || len(list.MediatedDevices) != 1 || list.MediatedDevices[0].MDEVNameSelector != "NVIDIA A10-12Q" {
		t.Errorf("permittedHostDevices is %+v", list)
	}

	// An empty list would lock out everything.
	w.MustDestroy().MustWarn("lacks amd.com/MI300X", r.Namespace+"/legacy")
	r.mustPermit(nil)
}

func TestFirstHostDeviceBesideANewVM(t *testing.T) {
	r := newRig(t)
	r.AddNodes(sandbox.Node{Name: r.Unique("host"), GPUs: sandbox.GPUs{r.GPU: 1}})
	w := r.Workspace(acctest.Terraform, hostDeviceOf("first", h100VM, "")+`
		resource "gpu_virtual_machine" "train" {
		  name       = "train"
		  namespace  = local.namespace
		  platform   = "kubevirt"
		  cpu        = 1
		  memory     = "1Gi"
		  gpus       = { (local.gpu) = 1 }
		  boot_disk  = { image = "docker://quay.io/containerdisks/ubuntu:24.04", size = "10Gi" }
		  depends_on = [gpu_host_device.first]
		}`)
	result := w.Apply()
	result.MustWarn("GPU capacity not checked", "will never start unless "+r.GPU)
	result.MustFail(doesNotFit, "KubeVirt does not permit "+r.GPU)
	w.MustDestroy("-refresh=false")
}

func TestHostDevicesUnderHyperConverged(t *testing.T) {
	r := newRig(t)
	const hco = "{apiVersion: hco.kubevirt.io/v1beta1, kind: HyperConverged, metadata: {name: kubevirt-hyperconverged, namespace: kubevirt, annotations: %s}%s}"
	r.Apply(fmt.Sprintf(hco, "{}", `, spec: {permittedHostDevices: {pciHostDevices: [
	  {pciDeviceSelector: "10de:1eb8", resourceName: nvidia.com/T4, disabled: true}, {pciDeviceSelector: "8086:56c0", resourceName: intel.com/flex}]}}`))
	r.Await("the list to reach KubeVirt", func() bool { return r.permitted() != nil })
	before := r.permitted()
	r.permit("null")
	r.Await("a direct edit to be reverted", func() bool { return r.permitted() != nil })

	w := r.workspace(acctest.Terraform, devices(3, "aaaa")+hostDeviceOf("t4", "nvidia.com/T4", ""))
	w.MustApply()
	w.Attr("gpu_host_device.t4", "held_by").Is("HyperConverged kubevirt/kubevirt-hyperconverged")
	if list := r.permitted(); len(list.PciHostDevices) != 5 {
		t.Errorf("permittedHostDevices is %+v", list)
	}

	r.Apply(fmt.Sprintf(hco, "{"+hcosim.StallAnnotation+": 'true'}", ""))
	r.mustBeStuck(w.Write("late.tf", hostDeviceOf("late", h100VM, "")), "has not copied the change").MustWarn("tainted")
	r.Apply(fmt.Sprintf(hco, "{"+hcosim.StallAnnotation+": null}", ""))
	w.MustDestroy()
	r.mustPermit(before)
}
