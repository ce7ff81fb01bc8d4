package provider

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"github.com/gpuplan/terraform-provider-gpu/internal/connection"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/launcher"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// supportTable says, for each platform, whether it has each attribute.
type supportTable map[string]map[string]bool

func (s supportTable) declare(platform string, all, supported []string) {
	s[platform] = map[string]bool{}
	for _, attribute := range all {
		s[platform][attribute] = slices.Contains(supported, attribute)
	}
}

func documentedSupport(t *testing.T, resource string) supportTable {
	guide, err := os.ReadFile("../../templates/guides/platforms.md.tmpl")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(guide), "## `"+resource+"`")
	section, _, _ = strings.Cut(section, "\n## ")
	table, quoted := supportTable{}, regexp.MustCompile("`([^`]+)`")
	var platforms []string
	for line := range strings.Lines(section) {
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		if cells[0] == "Attribute" {
			for _, cell := range cells[1:] {
				platforms = append(platforms, strings.Trim(cell, "`"))
				table[strings.Trim(cell, "`")] = map[string]bool{}
			}
		}
		for _, attribute := range quoted.FindAllStringSubmatch(cells[0], -1) {
			for i, cell := range cells[1:] {
				table[platforms[i]][attribute[1]] = strings.HasPrefix(cell, "yes")
			}
		}
	}
	return table
}

func TestPlatformsGuideAgreesWithThePlatforms(t *testing.T) {
	client, err := kube.New(&rest.Config{Host: "https://unused.invalid"}, "")
	if err != nil {
		t.Fatal(err)
	}
	platforms, vms, pools := connection.NewPlatforms(client, launcher.New(client)), supportTable{}, supportTable{}
	for _, platform := range connection.PlatformsOf[workload.VMPlatform](platforms) {
		vms.declare(platform.Name(), workload.VMSettings, platform.VMSettings())
	}
	for _, platform := range connection.PlatformsOf[workload.PoolPlatform](platforms) {
		pools.declare(platform.Name(), workload.PoolAttributes, platform.PoolSettings())
	}
	for resource, declared := range map[string]supportTable{"gpu_virtual_machine": vms, "gpu_node_pool": pools} {
		if diff := cmp.Diff(declared, documentedSupport(t, resource)); diff != "" {
			t.Errorf("%s (-declared +documented):\n%s", resource, diff)
		}
	}
}
