package gdc

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/platform"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

const (
	userDataKey = "userdata"
	// noUserData stands in for cloud-init that has been removed, as the reference to it cannot be while the VM runs.
	noUserData = "#cloud-config\n# no user data\n"
)

// secretName is a stored format.
func secretName(vm string) string { return vm + "-cloud-init" }

func (m *machine) usesOurSecret() bool {
	return m.Spec.CloudInit.NoCloud.SecretRef.Name == secretName(m.Name)
}

// pointAtSecret keeps cloud-init out of the VM's object, which more people can read.
func (m *machine) pointAtSecret(vm workload.VM) {
	if m.usesOurSecret() {
		return
	}
	m.Spec.CloudInit.NoCloud = noCloud{}
	if vm.CloudInit != (workload.CloudInit{}) {
		m.Spec.CloudInit.NoCloud.SecretRef.Name = secretName(m.Name)
	}
}

func (p *Platform) readCloudInit(ctx context.Context, m *machine) (workload.CloudInit, error) {
	source := m.Spec.CloudInit.NoCloud
	text := cmp.Or(source.UserData, string(source.UserDataBase64))
	if source.SecretRef.Name != "" {
		secret, found, err := p.secrets.Find(ctx, m.Namespace, source.SecretRef.Name)
		if !found {
			return workload.CloudInit{}, err
		}
		if secret.Annotations[platform.WriteOnlyAnnotation] != "" {
			return workload.CloudInit{WriteOnly: true}, nil
		}
		text = cmp.Or(string(secret.Data[userDataKey]), string(secret.Data["userData"]))
	}
	if text == noUserData {
		text = ""
	}
	return workload.CloudInit{UserData: text}, nil
}

// writeSecret stores a change of cloud-init or of owner. A Secret that the VM did not refer to must carry its labels.
func (p *Platform) writeSecret(ctx context.Context, live *machine, before, after workload.VM) error {
	changes, name := workload.VMChanges(before, after), secretName(after.Name)
	writes := changes.Has("cloud_init") && (live.usesOurSecret() || after.CloudInit != workload.CloudInit{})
	if !writes && (!live.usesOurSecret() || !changes.Has("owner")) {
		return nil
	}
	fill := func(secret *corev1.Secret) error {
		ours := platform.BelongsTo(secret, before) || platform.BelongsTo(secret, after)
		if secret.UID != "" && !ours && !live.usesOurSecret() {
			return platform.Taken("Secret", after, name)
		}
		if ours || secret.UID == "" {
			platform.Mark(&secret.ObjectMeta, after)
		}
		if writes && after.CloudInit != (workload.CloudInit{WriteOnly: true}) {
			data := map[string][]byte{}
			maps.Copy(data, secret.Data)
			data[userDataKey] = []byte(cmp.Or(after.CloudInit.UserData, noUserData))
			secret.Data = data
			platform.Annotate(&secret.ObjectMeta, platform.WriteOnlyAnnotation, platform.Flag(after.CloudInit.WriteOnly))
		}
		return nil
	}
	_, err := p.secrets.Edit(ctx, after.Namespace, name, fill)
	if kube.IsGone(err) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: after.Namespace, Name: name}}
		err = fill(secret)
		if err == nil && writes {
			_, err = p.secrets.Create(ctx, secret)
		}
	}
	if err != nil {
		return fmt.Errorf("writing Secret %s: %w", name, err)
	}
	return nil
}

func (p *Platform) deleteSecret(ctx context.Context, vm workload.VM) error {
	secret, found, err := p.secrets.Find(ctx, vm.Namespace, secretName(vm.Name))
	if found && platform.BelongsTo(secret, vm) {
		_, err = p.secrets.Delete(ctx, vm.Namespace, secret.Name, secret.UID)
	}
	return err
}
