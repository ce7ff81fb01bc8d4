package vm

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/tfvalue"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func (kind) Validate(config tfvalue.Configuration) error {
	const oneSize = "Keep instance_type, or keep cpu and memory."
	errs := []error{
		config.Conflict(oneSize, "instance_type", "cpu"),
		config.Conflict(oneSize, "instance_type", "memory"),
		config.Conflict("Keep one of them.", "cloud_init", "cloud_init_wo"),
		config.Conflict("A boot disk has one source.", bootSources...),
		config.Conflict("An existing disk has its own size.", "boot_disk.pvc", "boot_disk.size"),
		config.Conflict("An existing disk has its own class.", "boot_disk.pvc", "boot_disk.storage_class"),
	}
	if config.Given("cloud_init_wo") && !config.Written("cloud_init_wo_version") {
		errs = append(errs, workload.Invalid("cloud_init_wo_version", "cloud_init_wo needs a version, whose change sends it again. Write cloud_init_wo_version = 1"))
	}
	if config.Given("cloud_init_wo_version") && !config.Written("cloud_init_wo") {
		errs = append(errs, workload.Invalid("cloud_init_wo_version", "there is no cloud_init_wo for this to be the version of. Set both or neither"))
	}
	if config.Filled("boot_disk.ephemeral") {
		const noVolume = "An ephemeral disk has no volume. Remove one of the two."
		errs = append(errs,
			config.Conflict(noVolume, "boot_disk.ephemeral", "boot_disk.size"), config.Conflict(noVolume, "boot_disk.ephemeral", "boot_disk.storage_class"))
	}
	if config.Filled("external.whole_ip") && config.Filled("external.ports") {
		errs = append(errs, workload.Invalid("external.ports", "whole_ip forwards every port. Keep one of ports and whole_ip"))
	}
	if config.Filled("boot_disk.delete_with_vm") && config.Given("boot_disk.pvc") {
		errs = append(errs, workload.Invalid("boot_disk.delete_with_vm", "an existing pvc is never deleted. Remove delete_with_vm"))
	}
	if config.Filled("boot_disk.ephemeral") && config.Given("boot_disk.delete_with_vm") && !config.Filled("boot_disk.delete_with_vm") {
		errs = append(errs, workload.Invalid("boot_disk.delete_with_vm", "an ephemeral disk has no volume to keep. Remove one of the two"))
	}
	errs = append(errs, validateSourceRanges(config), validateVMMetadata(config))
	for name := range tfvalue.Children(tfvalue.ValueAt(config.Raw, "data_disks")) {
		errs = append(errs, validateDataDisk(config, "data_disks."+name))
	}
	return errors.Join(errs...)
}

func validateDataDisk(config tfvalue.Configuration, disk string) error {
	if config.Given(disk) && !config.Written(disk+".size") && !config.Written(disk+".pvc") {
		return workload.Invalid(disk, `a disk needs a size, such as size = "100Gi", or an existing pvc`)
	}
	if config.Given(disk+".pvc") && config.Filled(disk+".delete_with_vm") {
		return workload.Invalid(disk+".delete_with_vm", "an existing pvc is never deleted. Remove delete_with_vm")
	}
	return errors.Join(
		config.Conflict("An existing disk has its own size.", disk+".pvc", disk+".size"),
		config.Conflict("An existing disk has its own class.", disk+".pvc", disk+".storage_class"),
	)
}

func checkBootImage(image string) error {
	if image == "" || strings.ContainsAny(image, " \t\r\n") {
		return errors.New(`this is not an image. Write an address without spaces or line breaks, such as "docker://quay.io/containerdisks/ubuntu:24.04"`)
	}
	return nil
}

// buriedHeader finds a cloud-config below a YAML document marker, or below the code fence that it was copied with.
var buriedHeader = regexp.MustCompile("^\\s*(---|```\\w*)\\s+#cloud-config")

// checkCloudInit and checkSSHKey never quote the value, which may be a secret.
func checkCloudInit(text string) error {
	text, err := workload.DecodeUserData(text)
	if err != nil {
		return err
	}
	if len(text) > workload.MaxUserData {
		return fmt.Errorf("it is %d KiB, and the limit is %d KiB. Have the guest download large files", len(text)>>10, workload.MaxUserData>>10)
	}
	if found := buriedHeader.FindStringSubmatch(text); found != nil {
		return fmt.Errorf("cloud-init would ignore all of it, as #cloud-config is not the first line. Remove the line %.20q before that", found[1])
	}
	return nil
}

func checkSSHKey(key string) error {
	switch {
	case strings.Contains(key, "PRIVATE KEY"):
		return errors.New("this is a private key. Give the public one, whose file ends in .pub")
	case len(key) > maxSSHKey || len(strings.Fields(key)) < 2:
		return errors.New(`this is not a public key such as "ssh-ed25519 AAAA… you@example.com". To read one from a file, use file()`)
	default:
		return nil
	}
}

func checkUser(user string) error {
	if user == "" || strings.ContainsAny(user, ":\r\n") {
		return fmt.Errorf(`%.80q is not an account's name, such as "ubuntu"`, user)
	}
	return nil
}

func checkCIDR(text string) error {
	if address, err := netip.ParseAddr(text); err == nil {
		return fmt.Errorf("%q is an address, not a range. Write %q", text, netip.PrefixFrom(address, address.BitLen()))
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return fmt.Errorf(`%.80q is not a range such as "192.0.2.0/24"`, text)
	}
	if prefix != prefix.Masked() {
		return fmt.Errorf("%q is ambiguous. Write %q for the network, or %q for the one address", text, prefix.Masked(), netip.PrefixFrom(prefix.Addr(), prefix.Addr().BitLen()))
	}
	return nil
}

// validateSourceRanges refuses an allow-list that allows nobody, because Kubernetes reads an empty one as allowing everybody.
func validateSourceRanges(config tfvalue.Configuration) error {
	const attribute = "external.source_ranges"
	ranges := tfvalue.Children(tfvalue.ValueAt(config.Raw, attribute))
	switch {
	case !config.Given(attribute):
		return nil
	case len(ranges) == 0:
		return workload.Invalid(attribute, "the list is empty, which would open the ports to everyone. "+
			"To let nobody in, write external = {}. To let anyone in, remove source_ranges")
	case slices.ContainsFunc(slices.Collect(maps.Values(ranges)), tftypes.Value.IsNull):
		return workload.Invalid(attribute, "the list holds a null. Write only ranges, or drop the nulls with compact()")
	default:
		return nil
	}
}

// reservedVMLabels are those that KubeVirt sets on an instance, and refuses from anyone else.
var reservedVMLabels = []string{
	kubevirtv1.CreatedByLabel, kubevirtv1.MigrationJobLabel, kubevirtv1.NodeNameLabel,
	kubevirtv1.MigrationTargetNodeNameLabel, kubevirtv1.NodeSchedulable, kubevirtv1.InstallStrategyLabel,
}

// maxAnnotationBytes leaves some of Kubernetes' 256 KiB for the annotations of the provider and the platform.
const maxAnnotationBytes = 250 << 10

func validateVMMetadata(config tfvalue.Configuration) error {
	var errs []error
	for key := range tfvalue.Children(tfvalue.ValueAt(config.Raw, "labels")) {
		if slices.Contains(reservedVMLabels, key) {
			errs = append(errs, workload.Invalid("labels."+key, "KubeVirt sets the label %s itself, and refuses it from anyone else. Remove it", key))
		}
	}
	if config.Given("annotations") {
		if size := tfvalue.TextBytes(tfvalue.ValueAt(config.Raw, "annotations")); size > maxAnnotationBytes {
			errs = append(errs, workload.Invalid("annotations", "they hold %d KiB, and the limit is %d KiB", size>>10, maxAnnotationBytes>>10))
		}
	}
	return errors.Join(errs...)
}
