// Package workload says what a VM, a pool and a job are, in plain Go, and what a
// platform must do to run them.
package workload

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

// Labels that this provider puts on objects. They are a stored format: later
// releases must go on reading them.
const (
	// Domain prefixes every label and annotation of this provider.
	Domain = "gpuplan.io/"
	// OwnerLabel tells the objects of one Terraform state from those of another.
	OwnerLabel = Domain + "owner"
	// VMLabel names the VM that an object belongs to.
	VMLabel = Domain + "vm"
	// KeptBootLabel marks a boot disk that outlives its VM.
	KeptBootLabel = Domain + "kept-boot-disk"
)

var (
	// ErrGone means that the server said that the object itself does not exist.
	ErrGone = errors.New("the object no longer exists")
	// ErrReplaced means that someone deleted the object and made another of its name.
	ErrReplaced = errors.New("the object was deleted, and another was made under its name")
	// ErrExists means that the name is taken by an object that this call did not make.
	ErrExists = errors.New("an object of that name already exists")
	// ErrUnconfirmed means that the reply to a create was lost, and the server could not be asked about it.
	ErrUnconfirmed = errors.New("may or may not have been made, as the reply was lost and it could not be read")
)

// Ref names a namespaced object.
type Ref struct {
	Namespace string
	Name      string
}

func (r Ref) String() string { return r.Namespace + "/" + r.Name }

// ParseRef reads "namespace/name".
func ParseRef(text string) (Ref, error) {
	namespace, name, _ := strings.Cut(strings.TrimSpace(text), "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return Ref{}, fmt.Errorf("%q is not of the form namespace/name, such as ml/train", text)
	}
	return Ref{Namespace: namespace, Name: name}, nil
}

// Notice is a warning for the user. Terraform shows only one of the warnings that share a summary,
// so the detail makes sense alone, and a summary names its object if every object must be seen.
type Notice struct {
	Summary string
	Detail  string
}

// Platform is a system that runs VMs, pools or both. It also implements
// VMPlatform, PoolPlatform or both.
type Platform interface {
	// Name is the value of the platform attribute.
	Name() string
	// Census says which KubeVirt VMs are this platform's work, in one namespace
	// or with "" in all. Where the platform is not installed it is empty, and
	// where its objects may not be listed it has no Owners.
	Census(ctx context.Context, namespace string) (Census, error)
}

// Launcher identifies a KubeVirt VM, or its launcher pod.
type Launcher struct {
	Namespace string
	// VM is the name of the KubeVirt VirtualMachine.
	VM string
	// Labels are the pod's, or those of the VM's template.
	Labels map[string]string
}

// Census is what a platform knows about who holds room on the nodes.
type Census struct {
	// HolderOf names the VM or pool that a launcher belongs to. It may be nil. A
	// launcher that no platform claims is a plain KubeVirt VM.
	HolderOf func(Launcher) (model.ID, bool)
	// Owners gives the owner of each of the platform's objects that has one.
	Owners map[model.ID]string
}

// Qualify puts the namespace before a reference that has none.
func Qualify(reference, namespace string) string {
	if reference == "" || strings.Contains(reference, "/") {
		return reference
	}
	return namespace + "/" + reference
}

// Resolve reads "name" or "namespace/name".
func Resolve(reference, namespace string) Ref {
	namespace, name, _ := strings.Cut(Qualify(reference, namespace), "/")
	return Ref{Namespace: namespace, Name: name}
}

// LeftoverFinder is a platform on which parts of a VM or Pool outlast its object, unless its delete runs to the end.
type LeftoverFinder[W any] interface {
	// Leftovers names, as "Kind name", the parts that a delete would remove now that the object is gone.
	Leftovers(ctx context.Context, last W) ([]string, error)
}

// DeviceLister is a platform that shows its tenants which devices KubeVirt permits.
type DeviceLister interface {
	// PermittedDevices is empty where the platform is not installed, or does not say.
	PermittedDevices(ctx context.Context, namespace string) ([]string, error)
}
