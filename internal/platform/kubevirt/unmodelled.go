package kubevirt

import (
	"context"
	"errors"
	"slices"

	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

var _ workload.VMInspector = (*Platform)(nil)

// macPoolAnnotation is on each VM to whose interfaces KubeMacPool gives addresses.
const macPoolAnnotation = "kubemacpool.io/transaction-timestamp"

var harmlessInAny = slices.Concat(platform.HarmlessInVM, platform.Harmless{
	"runStrategy=Always", "runStrategy=Halted", "instancetype.kind", "preference.kind",
	"template.metadata.annotations.kubevirt.io/pci-topology-version",
	"template.metadata.annotations.kubevirt.io/pci-interface-slot-count",
})

// UnmodelledOfVM implements workload.VMInspector.
func (p *Platform) UnmodelledOfVM(ctx context.Context, live workload.VM) ([]string, error) {
	stored, err := platform.ReadVerbatim(ctx, p.client, launcher.VirtualMachines, live.Namespace, live.Name)
	if err != nil {
		return nil, err
	}
	object, err := p.vms.GetByUID(ctx, live.Namespace, live.Name, live.UID)
	if err != nil || stored.Untouched("virt-controller", "virt-api") {
		return nil, err
	}
	vm, err := p.ReadVM(ctx, live.Ref, live.UID)
	if err != nil {
		return nil, err
	}
	fresh, err := p.newVM(ctx, vm)
	if _, missing := errors.AsType[*workload.MissingError](err); err != nil && !missing {
		return nil, err
	}
	platform.AlignVM(specOf(fresh), specOf(object), vm.GPUs)
	alignDisks(fresh, object)
	alignGuest(specOf(fresh), object)
	if affinity := specOf(object).Affinity; workload.WithoutPlacement(affinity) == nil {
		specOf(fresh).Affinity = affinity
	}
	lost, err := platform.Unmodelled("spec", stored.Spec, fresh.Spec, harmlessIn(object, vm))
	return slices.Concat(lost, platform.LostOmissions("spec", specOf(object)), lostDefaultBus(object)), err
}

func harmlessIn(object *kubevirtv1.VirtualMachine, vm workload.VM) platform.Harmless {
	if !platform.MadeHere(object) {
		return harmlessInAny
	}
	// The cluster chose the first, and our own earlier changes leave the others behind.
	own := platform.Harmless{
		"architecture", "domain.cpu.sockets", "domain.cpu.threads", "domain.features.smm",
		"domain.devices.disks[].disk.bus=virtio",
	}
	if vm.InstanceProfile != "" {
		own = append(own, "domain.devices.disks[].disk.bus")
	}
	if object.Annotations[macPoolAnnotation] != "" {
		own = append(own, "domain.devices.interfaces[].macAddress")
	}
	inlinedType := vm.InstanceType != "" && object.Spec.Instancetype == nil
	inlinedProfile := vm.InstanceProfile != "" && object.Spec.Preference == nil
	if inlinedType || inlinedProfile {
		// These are where KubeVirt's "expand" policy writes.
		own = append(own, "domain", "nodeSelector", "schedulerName", "subdomain", "terminationGracePeriodSeconds")
		return slices.Concat(harmlessInAny, own.Under("template.spec"), platform.Harmless{"template.metadata.annotations"})
	}
	return slices.Concat(harmlessInAny, own.Under("template.spec"))
}

// alignDisks leaves the names of claims out of the comparison, as the attributes say where each disk comes from.
func alignDisks(fresh, live *kubevirtv1.VirtualMachine) {
	spec := specOf(fresh)
	platform.RenameVolume(spec, bootVolume, bootVolumeOf(live).Name)
	for i, volume := range spec.Volumes {
		if attached := volumeNamed(specOf(live), volume.Name); launcher.ClaimOf(attached) != "" {
			spec.Volumes[i] = attached
		}
	}
}

// alignGuest lets our own Secrets pass, to which a VM still refers once its keys or its user data are removed.
func alignGuest(fresh *kubevirtv1.VirtualMachineInstanceSpec, live *kubevirtv1.VirtualMachine) {
	spec := specOf(live)
	for _, secret := range []string{bootKeysSecret(live.Name), agentKeysSecret(live.Name)} {
		if credential := credentialOf(spec, secret); credential != nil {
			setCredential(fresh, secret, credential.PropagationMethod)
		}
	}
	i := slices.IndexFunc(spec.Volumes, func(v kubevirtv1.Volume) bool { return v.CloudInitNoCloud != nil || v.CloudInitConfigDrive != nil })
	if i < 0 {
		return
	}
	volume, ours := spec.Volumes[i], &kubevirtv1.CloudInitNoCloudSource{UserData: noUserData}
	source, configDrive := cloudInitOf(spec)
	aligned := kubevirtv1.VolumeSource{CloudInitNoCloud: ours}
	if secret := source.UserDataSecretRef; secret != nil && secret.Name == cloudInitSecret(live.Name) {
		ours.UserDataSecretRef = secret
		// We choose the kind of drive by the user data, which is not read back if it is write-only.
		if configDrive {
			aligned = kubevirtv1.VolumeSource{CloudInitConfigDrive: (*kubevirtv1.CloudInitConfigDriveSource)(ours)}
		}
	}
	platform.RenameVolume(fresh, cloudInitVolume, volume.Name)
	attach(fresh, volume.Name, aligned)
}

// lostDefaultBus names a boot disk that states no bus.
// On amd64 KubeVirt puts that on SATA, and we put a new one on virtio.
func lostDefaultBus(live *kubevirtv1.VirtualMachine) []string {
	spec := specOf(live)
	boot := bootVolumeOf(live).Name
	device := deviceNamed(spec, boot)
	stated := device.LUN != nil || (device.Disk != nil && device.Disk.Bus != "")
	if boot == "" || stated || live.Spec.Preference != nil || !slices.Contains([]string{"", "amd64"}, spec.Architecture) {
		return nil
	}
	return []string{"spec.template.spec.domain.devices.disks[" + boot + "].disk.bus"}
}
