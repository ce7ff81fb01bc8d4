package cozystack

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	cozystackplatform "github.com/gpuplan/terraform-provider-gpu/internal/platform/cozystack"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

func (e tenant) platform() *cozystackplatform.Platform {
	api := e.ProviderClient()
	return cozystackplatform.New(api, launcher.New(api))
}

func testUnmodelledVM(e tenant) {
	ctx, platform := e.t.Context(), e.platform()
	vm, err := platform.CreateVM(ctx, workload.VM{
		Ref: workload.Ref{Namespace: e.Namespace, Name: "ours"}, Owner: e.Owner,
		GPUs: map[string]int64{e.GPU: 1}, CPU: 2, Memory: resource.MustParse("4Gi"), SSHKeys: []string{"ssh-ed25519 AAAA"},
		BootDisk: workload.BootDisk{BootSource: workload.BootSource{Image: "https://example.com/a.img"}},
	}, workload.Placement{})
	acctest.Must(e.t, err)
	lost, err := platform.UnmodelledOfVM(ctx, vm)
	e.MustList(lost, err)

	e.addApp("VMInstance", "theirs", `{disks: [{name: root, bus: sata}], cloudInitSeed: one, laterKey: 1}`)
	lost, err = platform.UnmodelledOfVM(ctx, workload.VM{Ref: workload.Ref{Namespace: e.Namespace, Name: "theirs"}})
	e.MustList(lost, err, "spec.disks[root].bus", "spec.cloudInitSeed", "spec.laterKey")
}

// testPoolSettings returns a pool to its defaults, and then gives it a setting that has no attribute.
func testPoolSettings(release, patch, path string) func(tenant) {
	return func(e tenant) {
		e.addApp("Kubernetes", "ml", "{storageClass: local}")
		ctx, platform := e.t.Context(), e.platform()
		plain := workload.Pool{PoolRef: workload.PoolRef{Namespace: e.Namespace, Cluster: "ml", Name: "p"}, Owner: e.Owner}
		full := plain
		full.GPUs, full.CPU, full.Memory = map[string]int64{e.GPU: 1}, 2, resource.MustParse("8Gi")
		full.Disk, full.Cozystack.Roles = workload.PoolDisk{Size: resource.MustParse("50Gi"), StorageClass: "fast"}, []string{"gpu"}
		full, err := platform.CreatePool(ctx, full)
		acctest.Must(e.t, err)
		plain, err = platform.PoolDefaults(ctx, plain)
		acctest.Must(e.t, err)
		_, err = platform.UpdatePool(ctx, full, plain)
		acctest.Must(e.t, err)
		live, err := platform.ReadPool(ctx, full.PoolRef, full.UID)
		e.MustList(workload.PoolChanges(live, plain), err)
		lost, err := platform.UnmodelledOfPool(ctx, live)
		e.MustList(lost, err)

		e.drift(release, patch)
		e.Await("the setting to show", func() bool {
			lost, err = platform.UnmodelledOfPool(ctx, live)
			return err != nil || len(lost) > 0
		})
		e.MustList(lost, err, path)
	}
}

// testPoolTrouble has a host with one GPU.
func testPoolTrouble(e tenant) {
	e.addGPUs(1)
	e.addApp("Kubernetes", "ml", "{addons: {gpuOperator: {enabled: true}}}")
	w := e.Workspace(acctest.Terraform, poolHCL).As(e.account).Replace(`update_policy = "refuse"`, "wait = false")
	w.MustApply()
	awaitWorkers := func(count int) {
		e.Await("the workers", func() bool {
			live, err := e.platform().ReadPool(e.t.Context(), workload.PoolRef{Namespace: e.Namespace, Cluster: "ml", Name: "p"}, "")
			return err == nil && live.Status.ReadyNodes == 1 && len(e.workers("ml-p")) >= count
		})
	}
	awaitWorkers(2)
	w.MustPlanEmpty().MustWarn("/ml/p is short of ready nodes", "1 of 2 nodes ready")

	// The one node that runs must stay until a new one does, and no host has room for that.
	w.Replace("(local.gpu) = 1", "(local.gpu) = 2").Replace("wait = false", "wait = false\nupdate_policy = \"roll\"").MustApply()
	awaitWorkers(3)
	w.MustPlanEmpty().MustWarn("/ml/p has not finished its rollout")
}
