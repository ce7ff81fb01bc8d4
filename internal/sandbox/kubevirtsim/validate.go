package kubevirtsim

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	virtv1 "kubevirt.io/api/core/v1"
)

const maxInlineCloudInit = 2048

var reservedLabels = []string{
	virtv1.CreatedByLabel, virtv1.MigrationJobLabel, virtv1.NodeNameLabel, virtv1.MigrationTargetNodeNameLabel, virtv1.NodeSchedulable,
}

// faults collects the reasons for a refusal.
type faults []string

func (f *faults) when(wrong bool, format string, args ...any) {
	if wrong {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

// validateVM judges a VM whose spec, with its instance type applied, is given beside it.
func validateVM(vm *virtv1.VirtualMachine, spec *virtv1.VirtualMachineInstanceSpec, config *virtv1.KubeVirtConfiguration) []string {
	var f faults
	running, strategy := vm.Spec.Running != nil, vm.Spec.RunStrategy != nil
	f.when(running && strategy, "Running and RunStrategy are mutually exclusive. Note that Running is deprecated, please use RunStrategy instead")
	f.when(!running && !strategy, "RunStrategy must be specified")
	for _, label := range reservedLabels {
		_, set := vm.Spec.Template.ObjectMeta.Labels[label]
		f.when(set, "creation of the following reserved kubevirt.io/ labels on a VMI object is prohibited: %s", label)
	}
	for i, template := range vm.Spec.DataVolumeTemplates {
		f.when(!slices.Contains(claimNames(spec), template.Name),
			"DataVolumeTemplate entry spec.dataVolumeTemplate[%d] must be referenced in the VMI template's 'volumes' list", i)
	}
	f.checkDevices(spec.Domain.Devices, config)
	f.checkDomain(spec.Domain)
	f.checkVolumes(spec)
	f.checkCredentials(spec)
	f.checkNetworks(spec)
	return f
}

func (f *faults) checkDevices(devices virtv1.Devices, config *virtv1.KubeVirtConfiguration) {
	f.when(len(devices.HostDevices) > 0 && !slices.Contains(config.DeveloperConfiguration.FeatureGates, "HostDevices"),
		"Host Devices feature gate is not enabled in kubevirt-config")
	claimed := 0
	for i, gpu := range devices.GPUs {
		f.when(gpu.DeviceName == "" && gpu.ClaimRequest == nil, "spec.template.spec.domain.devices.gpus[%d] must have a deviceName or a claimRequest", i)
		if gpu.ClaimRequest != nil {
			claimed++
		}
	}
	f.when(claimed > 0 && claimed < len(devices.GPUs), "vmi.spec.domain.devices.gpus contains both DRA and non-DRA GPUs")
}

func (f *faults) checkDomain(domain virtv1.DomainSpec) {
	if firmware := domain.Firmware; firmware != nil && firmware.Bootloader != nil && firmware.Bootloader.EFI != nil {
		smm := domain.Features != nil && domain.Features.SMM != nil && enabled(domain.Features.SMM.Enabled)
		f.when(enabled(firmware.Bootloader.EFI.SecureBoot) && !smm,
			"spec.template.spec.domain has EFI SecureBoot enabled. SecureBoot requires SMM, which is currently disabled.")
	}
	pageSize := hugepageSize(domain)
	if pageSize != "" {
		size, err := resource.ParseQuantity(pageSize)
		guest := guestMemory(domain)
		f.when(err != nil || size.IsZero() || guest.Value()%size.Value() != 0,
			"spec.template.spec.domain.resources.requests.memory '%s' is not a multiple of the page size '%s'", &guest, pageSize)
	}
	if cpu := domain.CPU; cpu != nil {
		f.when(cpu.IsolateEmulatorThread && !cpu.DedicatedCPUPlacement, "IsolateEmulatorThread should be only set in combination with DedicatedCPUPlacement")
		f.when(cpu.NUMA != nil && cpu.NUMA.GuestMappingPassthrough != nil && (!cpu.DedicatedCPUPlacement || pageSize == ""),
			"dedicatedCpuPlacement and hugepages must be requested when NUMA topology strategy is set")
	}
}

func (f *faults) checkVolumes(spec *virtv1.VirtualMachineInstanceSpec) {
	names := map[string]bool{}
	for i, volume := range spec.Volumes {
		f.when(names[volume.Name], "spec.template.spec.volumes[%d] must not have the same Name as another volume.", i)
		names[volume.Name] = true
		if source := cloudInit(volume); source != nil {
			f.when(*source == virtv1.CloudInitNoCloudSource{}, "spec.template.spec.volumes[%d] must have at least one userdatasource or one networkdatasource set.", i)
			for field, size := range map[string]int{
				"userdata":    len(source.UserData) + len(source.UserDataBase64)*3/4,
				"networkdata": len(source.NetworkData) + len(source.NetworkDataBase64)*3/4,
			} {
				f.when(size > maxInlineCloudInit, "spec.template.spec.volumes[%d] %s exceeds %d byte limit. Should use a Secret for larger data.", i, field, maxInlineCloudInit)
			}
		}
	}
	for i, disk := range spec.Domain.Devices.Disks {
		f.when(!names[disk.Name], "spec.template.spec.domain.devices.disks[%d].Name '%s' not found.", i, disk.Name)
		f.when(len(validation.IsDNS1123Label(disk.Name)) > 0, "spec.template.spec.domain.devices.disks[%d].name must be a DNS-1123 label", i)
	}
}

func (f *faults) checkCredentials(spec *virtv1.VirtualMachineInstanceSpec) {
	noCloud := slices.ContainsFunc(spec.Volumes, func(v virtv1.Volume) bool { return v.CloudInitNoCloud != nil })
	configDrive := slices.ContainsFunc(spec.Volumes, func(v virtv1.Volume) bool { return v.CloudInitConfigDrive != nil })
	const lacks = "spec.template.spec.accessCredentials[%d] requires a %s volume to exist when the %[2]s propagationMethod is in use."
	for i, credential := range spec.AccessCredentials {
		if keys := credential.SSHPublicKey; keys != nil {
			f.when(keys.PropagationMethod.NoCloud != nil && !noCloud, lacks, i, "noCloud")
			f.when(keys.PropagationMethod.ConfigDrive != nil && !configDrive, lacks, i, "configDrive")
		}
	}
}

func (f *faults) checkNetworks(spec *virtv1.VirtualMachineInstanceSpec) {
	interfaces := spec.Domain.Devices.Interfaces
	for i, network := range spec.Networks {
		f.when(!slices.ContainsFunc(interfaces, func(nic virtv1.Interface) bool { return nic.Name == network.Name }),
			"spec.template.spec.networks[%d].name '%s' not found.", i, network.Name)
	}
	for i, nic := range interfaces {
		f.when(!slices.ContainsFunc(spec.Networks, func(network virtv1.Network) bool { return nic.Name == network.Name }),
			"spec.template.spec.domain.devices.interfaces[%d].name '%s' not found.", i, nic.Name)
	}
}
