package kubevirt

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// What reaches the guest: cloud-init and SSH keys.

const (
	cloudInitVolume = "cloud-init"
	userDataKey     = "userdata"
	// noUserData stands in where the cloud-init disk is needed only to carry keys or network data.
	noUserData = "#cloud-config\n# no user data\n"
)

// Keys go in at first boot through cloud-init, which needs no agent, and later through the guest
// agent. KubeVirt names a pod volume after each credential's Secret, so the two cannot share one.
func cloudInitSecret(vm string) string { return dependentName(vm, "cloud-init") }
func bootKeysSecret(vm string) string  { return dependentName(vm, "ssh-boot") }
func agentKeysSecret(vm string) string { return dependentName(vm, "ssh-agent") }

var (
	distribution = regexp.MustCompile(`\b(ubuntu|debian|fedora|rocky|almalinux|alpine|centos|rhel)`)
	cloudUsers   = map[string]string{"centos": "cloud-user", "rhel": "cloud-user"}
)

// guessUser names the default account of a distribution's cloud image.
func guessUser(vm workload.VM) string {
	boot := vm.BootDisk
	name := distribution.FindString(strings.ToLower(strings.Join([]string{vm.InstanceProfile, boot.Image, boot.DataSource, boot.ClonePVC}, " ")))
	return cmp.Or(cloudUsers[name], name)
}

func hasCloudInit(vm workload.VM) bool { return vm.CloudInit != workload.CloudInit{} }

// cloudInitOf returns the VM's cloud-init source for reading or editing, or nil. Both kinds have the same fields.
func cloudInitOf(spec *kubevirtv1.VirtualMachineInstanceSpec) (source *kubevirtv1.CloudInitNoCloudSource, configDrive bool) {
	for _, volume := range spec.Volumes {
		if volume.CloudInitNoCloud != nil {
			return volume.CloudInitNoCloud, false
		}
		if volume.CloudInitConfigDrive != nil {
			return (*kubevirtv1.CloudInitNoCloudSource)(volume.CloudInitConfigDrive), true
		}
	}
	return nil, false
}

func renderGuest(spec *kubevirtv1.VirtualMachineInstanceSpec, changes workload.Changes, before, after workload.VM) {
	source, _ := cloudInitOf(spec)
	addsKeys := changes.Has("ssh_keys", "ssh_user") && len(after.SSHKeys) > 0
	if source == nil && (addsKeys || (changes.Has("cloud_init") && hasCloudInit(after))) {
		source = &kubevirtv1.CloudInitNoCloudSource{UserData: noUserData}
		attach(spec, cloudInitVolume, kubevirtv1.VolumeSource{CloudInitNoCloud: source})
	}
	if source != nil && changes.Has("cloud_init") {
		// Inline data is limited to 2 KiB, and anyone who can see the VM can read it.
		source.UserData, source.UserDataBase64 = "", ""
		source.UserDataSecretRef = &corev1.LocalObjectReference{Name: cloudInitSecret(after.Name)}
		// Each kind of drive has its own format for network data, so a VM that has some does not go back to NoCloud.
		hasNetworkData := source.NetworkDataSecretRef != nil || source.NetworkData != "" || source.NetworkDataBase64 != ""
		switch {
		case workload.IsIgnition(after.CloudInit.UserData):
			setDrive(spec, true)
		case workload.IsIgnition(before.CloudInit.UserData) && !after.CloudInit.WriteOnly && !hasNetworkData:
			setDrive(spec, false)
		}
	}
	if addsKeys {
		_, configDrive := cloudInitOf(spec)
		setCredential(spec, bootKeysSecret(after.Name), atBoot(configDrive))
		setAgentUser(spec, agentKeysSecret(after.Name), after.SSHUser)
	}
}

// setDrive chooses how user data reaches the guest. Flatcar, and Ignition before late 2025, read only a config drive.
func setDrive(spec *kubevirtv1.VirtualMachineInstanceSpec, configDrive bool) {
	source, _ := cloudInitOf(spec)
	for i := range spec.Volumes {
		switch volume := &spec.Volumes[i]; {
		case configDrive && volume.CloudInitNoCloud != nil:
			volume.CloudInitNoCloud, volume.CloudInitConfigDrive = nil, (*kubevirtv1.CloudInitConfigDriveSource)(source)
		case !configDrive && volume.CloudInitConfigDrive != nil:
			volume.CloudInitNoCloud, volume.CloudInitConfigDrive = source, nil
		}
	}
	// KubeVirt refuses a credential for a kind of drive that the VM lacks, so other people's move too.
	for _, credential := range spec.AccessCredentials {
		if keys := credential.SSHPublicKey; keys != nil && keys.PropagationMethod.QemuGuestAgent == nil {
			keys.PropagationMethod = atBoot(configDrive)
		}
	}
}

type propagation = kubevirtv1.SSHPublicKeyAccessCredentialPropagationMethod

func atBoot(configDrive bool) propagation {
	if configDrive {
		return propagation{ConfigDrive: &kubevirtv1.ConfigDriveSSHPublicKeyAccessCredentialPropagation{}}
	}
	return propagation{NoCloud: &kubevirtv1.NoCloudSSHPublicKeyAccessCredentialPropagation{}}
}

// setAgentUser sets the first of the users whose keys the agent keeps current. Without one, the agent is let off.
func setAgentUser(spec *kubevirtv1.VirtualMachineInstanceSpec, secret, user string) {
	keys := credentialOf(spec, secret)
	if user == "" {
		spec.AccessCredentials = slices.DeleteFunc(spec.AccessCredentials, func(c kubevirtv1.AccessCredential) bool {
			return keys != nil && c.SSHPublicKey == keys
		})
		return
	}
	users := []string{user}
	if keys != nil && keys.PropagationMethod.QemuGuestAgent != nil {
		for i, other := range keys.PropagationMethod.QemuGuestAgent.Users {
			if i > 0 && other != user {
				users = append(users, other)
			}
		}
	}
	setCredential(spec, secret, propagation{
		QemuGuestAgent: &kubevirtv1.QemuGuestAgentSSHPublicKeyAccessCredentialPropagation{Users: users},
	})
}

func setCredential(spec *kubevirtv1.VirtualMachineInstanceSpec, secret string, method propagation) {
	keys := credentialOf(spec, secret)
	if keys == nil {
		keys = &kubevirtv1.SSHPublicKeyAccessCredential{}
		keys.Source.Secret = &kubevirtv1.AccessCredentialSecretSource{SecretName: secret}
		spec.AccessCredentials = append(spec.AccessCredentials, kubevirtv1.AccessCredential{SSHPublicKey: keys})
	}
	keys.PropagationMethod = method
}

func credentialOf(spec *kubevirtv1.VirtualMachineInstanceSpec, secret string) *kubevirtv1.SSHPublicKeyAccessCredential {
	for _, credential := range spec.AccessCredentials {
		if keys := credential.SSHPublicKey; keys != nil && keys.Source.Secret != nil && keys.Source.Secret.SecretName == secret {
			return keys
		}
	}
	return nil
}

// guestSecrets returns the content of each Secret that the change writes. spec is the VM's after the change.
func guestSecrets(spec *kubevirtv1.VirtualMachineInstanceSpec, changes workload.Changes, after workload.VM) map[string]map[string][]byte {
	secrets := map[string]map[string][]byte{}
	if source, _ := cloudInitOf(spec); source != nil && changes.Has("cloud_init") {
		secrets[cloudInitSecret(after.Name)] = map[string][]byte{userDataKey: []byte(cmp.Or(after.CloudInit.UserData, noUserData))}
	}
	for _, name := range []string{bootKeysSecret(after.Name), agentKeysSecret(after.Name)} {
		if changes.Has("ssh_keys", "ssh_user") && credentialOf(spec, name) != nil {
			// With no keys left the Secret stays, so that the agent takes them out of the guest.
			secrets[name] = map[string][]byte{}
			for i, key := range after.SSHKeys {
				secrets[name][fmt.Sprintf("key%04d", i)] = []byte(key)
			}
		}
	}
	return secrets
}

func (p *Platform) writeSecrets(ctx context.Context, vm workload.VM, secrets map[string]map[string][]byte) error {
	var errs []error
	for name, data := range secrets {
		errs = append(errs, ensure(ctx, p.secrets, vm, name, &corev1.Secret{}, func(secret *corev1.Secret) {
			tie(secret, vm, true)
			// Other entries, such as network data, stay. In a Secret of keys each entry lets someone in, so none does.
			if name != cloudInitSecret(vm.Name) || secret.Data == nil {
				secret.Data = map[string][]byte{}
			}
			maps.Copy(secret.Data, data)
			platform.Annotate(secret, platform.WriteOnlyAnnotation, platform.Flag(name == cloudInitSecret(vm.Name) && vm.CloudInit.WriteOnly))
		}))
	}
	return errors.Join(errs...)
}

func (p *Platform) readCloudInit(ctx context.Context, object *kubevirtv1.VirtualMachine) (workload.CloudInit, error) {
	source, _ := cloudInitOf(specOf(object))
	var text string
	switch {
	case source == nil:
	case source.UserDataSecretRef != nil:
		secret, found, err := p.secrets.Find(ctx, object.Namespace, source.UserDataSecretRef.Name)
		if !found {
			return workload.CloudInit{}, err
		}
		if secret.Annotations[platform.WriteOnlyAnnotation] != "" {
			return workload.CloudInit{WriteOnly: true}, nil
		}
		text = cmp.Or(string(secret.Data[userDataKey]), string(secret.Data["userData"]))
	case source.UserDataBase64 != "":
		decoded, err := base64.StdEncoding.DecodeString(source.UserDataBase64)
		if err != nil {
			return workload.CloudInit{}, fmt.Errorf("decoding userDataBase64: %w", err)
		}
		text = string(decoded)
	default:
		text = source.UserData
	}
	if text == noUserData {
		text = ""
	}
	return workload.CloudInit{UserData: text}, nil
}

// readKeys reports only the keys that we manage. If the two Secrets disagree it reports both lists, which shows as drift.
func (p *Platform) readKeys(ctx context.Context, object *kubevirtv1.VirtualMachine, vm *workload.VM) error {
	var lists [][]string
	for _, name := range []string{bootKeysSecret(object.Name), agentKeysSecret(object.Name)} {
		credential := credentialOf(specOf(object), name)
		if credential == nil {
			continue
		}
		if agent := credential.PropagationMethod.QemuGuestAgent; agent != nil && len(agent.Users) > 0 {
			vm.SSHUser = agent.Users[0]
		}
		secret, found, err := p.secrets.Find(ctx, object.Namespace, name)
		if !found {
			return err
		}
		var keys []string
		for _, entry := range slices.Sorted(maps.Keys(secret.Data)) {
			keys = append(keys, strings.TrimSpace(string(secret.Data[entry])))
		}
		lists = append(lists, keys)
	}
	vm.SSHKeys = slices.Concat(slices.CompactFunc(lists, slices.Equal)...)
	if len(vm.SSHKeys) == 0 {
		vm.SSHUser = "" // The credential has stayed only to take the keys out of the guest.
	}
	return nil
}
