package platform

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
)

// HarmlessInVM is for the spec of a KubeVirt VM that has been through AlignVM.
var HarmlessInVM = slices.Concat(
	Harmless{"running", "instancetype.revisionName", "preference.revisionName", "template.metadata.creationTimestamp"},
	Harmless{
		"apiVersion", "kind", "metadata", "status", "spec.source.blank",
		"spec.storage.resources", "spec.storage.storageClassName", "spec.pvc.resources", "spec.pvc.storageClassName",
	}.Under("dataVolumeTemplates[]"),
	Harmless{
		"cpu.cores", "cpu.sockets=1", "cpu.threads=1", "memory.guest", "features.acpi.enabled=true",
		"devices.gpus[].name", "devices.gpus[].deviceName", "devices.disks[].bootOrder",
		// KubeVirt's webhook fills these in, and nothing tells its values from a person's.
		"machine.type", "firmware.uuid", "firmware.serial",
	}.Under("template.spec.domain"),
	Harmless{"template.spec.architecture=amd64"},
)

// AlignVM gives a fresh spec the live one's names and its ways of saying the same thing, so that only settings differ.
func AlignVM(fresh, live *kubevirtv1.VirtualMachineInstanceSpec, gpus model.Resources) {
	for _, device := range live.Domain.Devices.HostDevices {
		if gpus[device.DeviceName] > 0 {
			plain := kubevirtv1.HostDevice{Name: device.Name, DeviceName: device.DeviceName}
			fresh.Domain.Devices.HostDevices = append(fresh.Domain.Devices.HostDevices, plain)
		}
	}
	// KubeVirt requests the guest's memory for a VM that states no request.
	if guest := launcher.GuestMemory(live); !guest.IsZero() {
		fresh.Domain.Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: guest}
	}
	alignNetworks(fresh, live)
}

func alignNetworks(fresh, live *kubevirtv1.VirtualMachineInstanceSpec) {
	onPodNetwork := *kubevirtv1.DefaultBridgeNetworkInterface()
	if len(fresh.Domain.Devices.Interfaces) > 0 {
		onPodNetwork = fresh.Domain.Devices.Interfaces[0]
	}
	fresh.Networks, fresh.Domain.Devices.Interfaces = nil, nil
	for _, network := range live.Networks {
		nic, source := onPodNetwork, kubevirtv1.DefaultPodNetwork().NetworkSource
		if multus := network.Multus; multus != nil && !multus.Default {
			nic = *kubevirtv1.DefaultBridgeNetworkInterface()
			source = kubevirtv1.NetworkSource{Multus: &kubevirtv1.MultusNetwork{NetworkName: multus.NetworkName}}
		}
		nic.Name = network.Name
		fresh.Networks = append(fresh.Networks, kubevirtv1.Network{Name: network.Name, NetworkSource: source})
		fresh.Domain.Devices.Interfaces = append(fresh.Domain.Devices.Interfaces, nic)
	}
}

// RenameVolume renames a volume and its disk.
func RenameVolume(spec *kubevirtv1.VirtualMachineInstanceSpec, from, to string) {
	if i := slices.IndexFunc(spec.Volumes, func(v kubevirtv1.Volume) bool { return v.Name == from }); i >= 0 {
		spec.Volumes[i].Name = to
	}
	disks := spec.Domain.Devices.Disks
	if i := slices.IndexFunc(disks, func(d kubevirtv1.Disk) bool { return d.Name == from }); i >= 0 {
		disks[i].Name = to
	}
}

// LostOmissions names what a VM leaves out on purpose, and a new one would have. root is the path of its spec.
func LostOmissions(root string, live *kubevirtv1.VirtualMachineInstanceSpec) []string {
	if len(live.Networks) > 0 && len(live.Networks) == len(launcher.ExtraNetworks(live)) {
		return []string{root + ".template.spec.networks (it has no pod network)"}
	}
	return nil
}
