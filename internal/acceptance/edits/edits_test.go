// Package edits makes random changes to running VMs with the real CLIs, and checks that none loses anything.
//
// GPU_EDITS is the number of edits and GPU_EDITS_SEED chooses them. `make test-edits` sets both.
package edits

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kubevirtv1 "kubevirt.io/api/core/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/cozystacksim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/gdcsim"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
)

const (
	kubevirt  = "kubevirt"
	cozystack = "cozystack"
	gdc       = "gdc"

	sampleEdits = 36
	chainLength = 25
	// The KubeVirt simulator has this type, and gdcType gives GDC one of the same name.
	instanceType = "u1.medium"
)

const gdcType = `
apiVersion: vm.cluster.gke.io/v1
kind: VirtualMachineType
metadata: {name: u1.medium}
spec: {cpu: {vcpus: 1}, memory: {capacity: 4Gi}}
`

var (
	platforms = []string{kubevirt, cozystack, gdc}
	clis      = []acctest.CLI{acctest.Terraform, acctest.OpenTofu}
	vmKinds   = map[string]schema.GroupVersionKind{
		kubevirt:  kubevirtv1.VirtualMachineGroupVersionKind,
		cozystack: cozystacksim.Apps.WithKind("VMInstance"),
		gdc:       gdcsim.VirtualMachines.Object().GroupVersionKind(),
	}
)

func TestMain(m *testing.M) {
	acctest.Main(m, kubevirtsim.New(kubevirtsim.Options{}), gdcsim.New(),
		cozystacksim.New(cozystacksim.Options{Release: cozystacksim.V16}))
}

func TestEdits(t *testing.T) {
	edits, seed := setting(t, "GPU_EDITS", sampleEdits), setting(t, "GPU_EDITS_SEED", 1)
	acctest.Shared(t).Apply(gdcType)
	counts := &tally{edits: map[cell]int{}}
	chains := max(len(platforms)*len(clis), edits/chainLength)
	started := 0
	t.Cleanup(func() {
		t.Logf("%d edits from the seed %d:\n%s", edits, seed, counts)
		// One chain that is run again by itself is no sample.
		if started == chains {
			counts.checkSample(t, edits)
		}
	})

	for i := range chains {
		platform, cli := platforms[i%len(platforms)], clis[i%len(clis)]
		name := fmt.Sprintf("%s-%s-%03d", platform, cli, i)
		t.Run(name, func(t *testing.T) {
			started++
			t.Parallel()
			s := setup{
				t: t, platform: platform, cli: cli, tally: counts, rand: rand.New(rand.NewPCG(uint64(seed), uint64(i))),
				rerun: fmt.Sprintf("make test-edits EDITS=%d SEED=%d CHAIN=%s", edits, seed, name),
			}
			// The shares differ by one at most, and add up to the number of edits.
			left := (edits + i) / chains
			for left > 0 {
				left -= runChain(s, left)
			}
		})
	}
}

func setting(t *testing.T, name string, usual int) int {
	text := os.Getenv(name)
	if text == "" {
		return usual
	}
	value, err := strconv.Atoi(text)
	if err != nil || value < 1 {
		t.Fatalf("%s is %q, want a positive number", name, text)
	}
	return value
}
