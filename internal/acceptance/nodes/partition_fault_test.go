package nodes_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/faultproxy"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/nvidiasim"
)

// The state keeps the old list of nodes, while those that were written are marked for the new one.
func TestDestroyUndoesAChangeOfNodesThatFailed(t *testing.T) {
	r := newRig(t)
	r.join(nvidiasim.Node("stays", nvidiasim.L40S, 1), nvidiasim.Node("joins", nvidiasim.L40S, 1), nvidiasim.Node("refuses", nvidiasim.L40S, 1))
	before := r.operatorConfig()
	proxy := faultproxy.Start(t, r.applier)
	proxy.Inject(func(request faultproxy.Request) faultproxy.Fault {
		if request.IsWrite() && strings.HasSuffix(request.Path, "/nodes/refuses") {
			return faultproxy.Status(http.StatusForbidden)
		}
		return nil
	})
	w := r.Workspace(acctest.Terraform, partitionOf("p", `nodes = ["stays"]`, "time_slicing = { replicas = 2 }")).As(proxy.Identity)
	w.MustApply()
	w.Replace(`"stays"`, `"stays", "joins", "refuses"`).Apply().MustFail("node refuses")
	r.awaitOffer("joins", sandbox.GPUs{whole: 2})

	w.MustDestroy()
	r.mustOffer("stays", sandbox.GPUs{whole: 1})
	r.mustOffer("joins", sandbox.GPUs{whole: 1})
	r.mustBeUnmarked("stays", "joins", "refuses")
	r.mustHaveConfig(before)
}

func TestPartitionAsksASilentManagerAgain(t *testing.T) {
	r := newRig(t)
	const layout, state = "nvidia.com/mig.config", "nvidia.com/mig.config.state"
	r.AddNodes(labelled(nvidiasim.Node("n1", nvidiasim.H100, 1), layout, "all-1g.10gb"))
	r.awaitOffer("n1", sandbox.GPUs{whole: 7})
	r.annotate("n1", nvidiasim.FaultAnnotation, nvidiasim.MIGManagerDown)
	r.label("n1", state, "failed")

	w := r.workspace(acctest.Terraform, partitionOf("n1", on("n1"), `mig = { "1g.10gb" = 7 }`))
	r.mustBeStuck(w, "node n1: the MIG manager is being asked again")
	labels := r.node("n1").Labels
	if labels[layout] != "all-1g.10gb" || labels[state] != "" {
		t.Fatalf("the interrupted retry has left the layout %q in the state %q", labels[layout], labels[state])
	}

	// The manager has missed that retry, so it will never set a state by itself.
	// The cards are right already, and any change to them would hang.
	r.annotate("n1", nvidiasim.FaultAnnotation, nvidiasim.MIGHangs)
	w.MustApply()
	r.mustOffer("n1", sandbox.GPUs{whole: 7})
	if got := r.node("n1").Labels[state]; got != "success" {
		t.Errorf("the state is %q", got)
	}
}
