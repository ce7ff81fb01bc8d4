package edits

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

const (
	stateFile = "terraform.tfstate"
	// Three VMs of one or two GPUs each often fill the node.
	nodeGPUs = 4
)

// setup is what a chain is given.
type setup struct {
	t        *testing.T
	platform string
	cli      acctest.CLI
	rand     *rand.Rand
	tally    *tally
	// rerun is the command that draws the same edits.
	rerun string
}

// chain is a series of edits to one workspace, with a namespace and a node of its own.
type chain struct {
	setup
	env       *acctest.Env
	workspace *acctest.Workspace
	node      string
	// config is the last one that was applied.
	config config
	// seen is from the end of the last round, so that a disk cannot go unnoticed between two rounds.
	seen    snapshot
	history []string
}

// runChain makes up to limit edits. It makes fewer if one is a violation, or cannot be taken back.
func runChain(s setup, limit int) (edits int) {
	env := acctest.Shared(s.t)
	c := &chain{setup: s, env: env, workspace: env.Workspace(s.cli, ""), node: env.Unique("host")}
	env.AddNodes(sandbox.Node{Name: c.node, GPUs: sandbox.GPUs{env.GPU: nodeGPUs}})

	first := c.newEdit(kind{name: "create two VMs"})
	first.addMachine(env.Namespace, c.platform)
	first.addMachine(env.Namespace, c.platform)
	if c.play(first) != applied {
		s.t.Fatalf("the first apply failed:\n%s", strings.Join(c.history, "\n"))
	}
	for edits < limit {
		edits++
		goesOn := c.attempt(c.draw())
		if !goesOn {
			return edits
		}
	}
	last := c.newEdit(kind{name: "remove all VMs"})
	last.config = nil
	result := c.play(last)
	if result != applied && result != violation {
		s.t.Errorf("the VMs could not be removed. To repeat: %s\n%s", c.rerun, strings.Join(c.history, "\n"))
	}
	return edits
}

// attempt carries out an edit or takes it back, and reports whether the cluster then agrees with c.config.
func (c *chain) attempt(e *edit) bool {
	state := c.workspace.Read(stateFile)
	if e.stateCommand != nil {
		c.workspace.Run(e.stateCommand...).MustSucceed()
	}
	result := c.play(e)
	untouched := result == refused
	if result == stopped {
		c.tally.countStop()
		result = c.play(e)
	}
	c.tally.countEdit(c.platform, e.name, result)
	switch {
	case result == applied:
		return true
	case result == violation:
		return false
	case untouched:
		// This undoes a taint or a state rm.
		c.workspace.Write(stateFile, state)
		return true
	default:
		return c.play(c.newEdit(kind{name: "go back"})) == applied
	}
}

// play plans, applies the saved plan, plans again, and checks what happened.
func (c *chain) play(e *edit) outcome {
	w := c.workspace
	hcl := e.config.hcl(c.env.GPU) + e.importBlock
	r := round{edit: e, before: c.seen}
	r.plan = w.Config(hcl).Plan(e.planFlags()...)
	if r.plan.ExitCode == 0 {
		r.apply = w.Apply(acctest.PlanFile)
	}
	if r.outcome() == applied {
		r.nextPlan = w.Run("plan", "-json", "-detailed-exitcode")
	}
	r.after = c.look()
	c.seen = r.after
	c.history = append(c.history, r.String())

	violations := r.violations()
	if len(violations) > 0 {
		c.t.Errorf("VIOLATION: %s\n\nTo repeat: %s\n\nHistory:\n%s\n\nBefore:\n%s\nAfter:\n%s\nOutput:\n%s",
			strings.Join(violations, "\nVIOLATION: "), c.rerun, strings.Join(c.history, "\n"),
			c.config.hcl(c.env.GPU), hcl, r.results())
		return violation
	}
	// These lose nothing, but the log shows whether they had a good reason.
	if r.outcome() != applied && e.expect != refusal {
		c.t.Log(r)
	}
	c.tally.countRound(r)
	if r.outcome() == applied {
		c.config = e.config
	}
	return r.outcome()
}

// String is a line of the history.
func (r round) String() string {
	var line strings.Builder
	line.WriteString(r.edit.name)
	if r.edit.vm != nil {
		fmt.Fprintf(&line, " (%s, named %s)", r.edit.vm.label, r.edit.vm.name)
	}
	fmt.Fprintf(&line, ": %s", r.outcome())
	for _, result := range r.results() {
		for _, d := range result.Errors {
			fmt.Fprintf(&line, "\n    %s: %s", d.Summary, strings.Join(strings.Fields(d.Detail), " "))
		}
	}
	return line.String()
}
