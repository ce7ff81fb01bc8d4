// Package upgrade runs the provider on the state and the objects that each release wrote.
//
// A folder testdata/RELEASE/CASE holds:
//
//	main.tf                  the configuration, in which var.edited changes every resource in place
//	terraform.tfstate        the state, as Terraform wrote it with that release
//	objects.yaml             the objects that the release made or edited
//	existing.yaml            optional, for recording: objects that the release found and then edited
//	first_apply_override.tf  optional, for recording: lines that were deleted after the first apply
//
// GPU_RECORD_RELEASE=RELEASE first records that release's state and objects, with GPU_PROVIDER_BINARY.
package upgrade

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/faultproxy"
)

// upgradeCase is a workspace of a release.
type upgradeCase struct {
	// name is that of its folder and of its namespace.
	name string
	// cozystack is the release of Cozystack that it needs, if any.
	cozystack *cozystacksim.Release
	// podCount counts the pods of its VMs, pools and jobs.
	podCount int
	// podsLeft counts those of them that are not the provider's, and so outlast a destroy.
	podsLeft int
	// claimCount counts its PVCs, and kept names those that outlast a destroy.
	claimCount int
	kept       []string
	// selective is the address of a VM that has the line nodeSelector, if there is one.
	selective string
	// unrefreshed is what a plan with -refresh=false does.
	unrefreshed map[string]string
}

const nodeSelector = `node_selector = { "kubernetes.io/hostname" = "host" }`

// Groups run side by side. A group's cases take turns, as a cluster serves one release of Cozystack at a time.
var groups = map[string][]upgradeCase{
	"vms": {{
		name: "vms", podCount: 5, claimCount: 11, selective: "gpu_virtual_machine.train",
		kept: []string{"dataset", "edge-results", "golden", "own-root", "train-results"},
	}},
	"pools": {{name: "pools", podCount: 2}},
	// Only a refresh tells the CLI that logs has become sensitive. Without one it plans an update that sets the mark.
	"nodes": {{name: "nodes", podCount: 1, unrefreshed: map[string]string{"gpu_job.finished": "update"}}},
	"cozystack": {
		// This release starts two nodes in every group, also in the cluster's default one.
		{name: "cozystack-0-41", cozystack: new(cozystacksim.V041), podCount: 5, podsLeft: 2, claimCount: 1},
		{
			name: "cozystack-1-6", cozystack: new(cozystacksim.V16), podCount: 2,
			claimCount: 3, kept: []string{"vm-disk-train-results"},
		},
		{name: "cozystack-1-7", cozystack: new(cozystacksim.V17), podCount: 1},
	},
}

func TestUpgrade(t *testing.T) {
	if release := os.Getenv("GPU_RECORD_RELEASE"); release != "" {
		record(t, release)
	}
	releases, err := filepath.Glob("testdata/[0-9]*")
	if len(releases) == 0 {
		t.Fatalf("testdata has no release: %v", err)
	}
	for _, dir := range releases {
		release := filepath.Base(dir)
		t.Run(release, func(t *testing.T) {
			acctest.EachCLI(t, func(t *testing.T, cli acctest.CLI) { testRelease(t, cli, release) })
		})
	}
}

// testRelease has a sandbox to itself, as the fixtures have fixed names and change settings of the whole cluster.
func testRelease(t *testing.T, cli acctest.CLI, release string) {
	cluster := startCluster(t)
	for name, cases := range groups {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, c := range cases {
				t.Run(c.name, func(t *testing.T) { testCase(t, cli, cluster.open(t, release, c)) })
			}
		})
	}
}

func testCase(t *testing.T, cli acctest.CLI, f fixture) {
	state := f.load()
	if cli == acctest.OpenTofu {
		// OpenTofu records its own registry in the provider's address.
		state = strings.ReplaceAll(state, "registry.terraform.io", "registry.opentofu.org")
	}
	proxy := faultproxy.Start(t, f.Cluster.Identity)
	w := f.Workspace(cli, f.read(configFile)).Write(stateFile, state).As(proxy.Identity)
	pods, claims := f.pods(), f.claims()
	if len(claims) != f.claimCount {
		t.Fatalf("the fixture has the PVCs %q, want %d", claims.names(), f.claimCount)
	}
	released := attributesOf(w.State())

	w.MustPlan("-refresh=false").MustDo(f.unrefreshed)
	w.MustPlanEmpty()
	w.MustApply(acctest.PlanFile).MustDo(nil)
	f.expectKept(released, attributesOf(w.State()))
	for _, request := range proxy.TakeRequests() {
		if request.IsWrite() {
			t.Errorf("with nothing to change, the provider sent %s", request)
		}
	}

	if f.selective != "" {
		// The release kept no record of which lines were set, so the run above, which changed nothing, had to make one.
		w.Replace(nodeSelector, "").MustPlan().MustDo(map[string]string{f.selective: "update"})
		w.Config(f.read(configFile))
	}

	updates := map[string]string{}
	for address := range w.State().Resources {
		updates[address] = "update"
	}
	w.Var("edited", "true").MustApply().MustDo(updates)
	w.MustPlanEmpty()
	if diff := cmp.Diff(pods, f.pods()); diff != "" {
		t.Errorf("the pods have changed (-before +after):\n%s", diff)
	}

	w.MustDestroy()
	f.awaitDestroyed(claims)
}
