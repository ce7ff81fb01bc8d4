package acctest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// Result is what a command printed. All but the first three fields come from -json.
type Result struct {
	ExitCode       int
	Stdout, Stderr string

	Errors, Warnings []Diagnostic
	// Actions maps an address to what is planned for it: create, update, replace, delete, read, import, move or remove.
	Actions map[string]string
	// Drift maps an address to what happened to it outside Terraform: update or delete.
	Drift map[string]string

	t        testing.TB
	command  string
	messages []string
}

// Diagnostic is an error or a warning.
type Diagnostic struct {
	Severity string `json:"severity"`
	Summary  string `json:"summary"`
	Detail   string `json:"detail"`
	// Address is the resource instance that it is about.
	Address string `json:"address"`
	// Snippet.Code is the line of HCL that it points at.
	Snippet struct {
		Code string `json:"code"`
	} `json:"snippet"`
}

func (d Diagnostic) String() string {
	return fmt.Sprintf("%s: %s\n%s %s\n%s", d.Severity, d.Summary, d.Address, d.Snippet.Code, d.Detail)
}

// event is a line of the machine-readable output.
type event struct {
	Type       string     `json:"type"`
	Message    string     `json:"@message"`
	Diagnostic Diagnostic `json:"diagnostic"`
	Change     struct {
		Action   string `json:"action"`
		Resource struct {
			Address string `json:"addr"`
		} `json:"resource"`
	} `json:"change"`
}

func (r *Result) parse() {
	r.Actions, r.Drift = map[string]string{}, map[string]string{}
	for line := range strings.Lines(r.Stdout) {
		var e event
		if json.Unmarshal([]byte(line), &e) != nil {
			e.Message = strings.TrimSuffix(line, "\n")
		}
		switch e.Type {
		case "diagnostic":
			r.add(e.Diagnostic)
			continue
		case "planned_change":
			r.Actions[e.Change.Resource.Address] = e.Change.Action
		case "resource_drift":
			r.Drift[e.Change.Resource.Address] = e.Change.Action
		}
		r.messages = append(r.messages, e.Message)
	}
}

func (r *Result) add(d Diagnostic) {
	switch {
	case d.Summary == "Provider development overrides are in effect":
		return
	case d.Severity == "error":
		r.Errors = append(r.Errors, d)
	default:
		r.Warnings = append(r.Warnings, d)
	}
	r.messages = append(r.messages, d.String())
}

// String is the command's output, fit for a person.
func (r *Result) String() string {
	return fmt.Sprintf("%s (exit %d)\n%s\n%s", r.command, r.ExitCode, strings.Join(r.messages, "\n"), r.Stderr)
}

// MustSucceed fails the test unless the command succeeded.
func (r *Result) MustSucceed() *Result {
	r.t.Helper()
	if r.ExitCode != 0 {
		r.t.Fatalf("want success from %s", r)
	}
	return r
}

// MustFail returns the first error that contains all the texts, and fails the test if there is none.
// For a command without -json, all of standard error counts as one error, on one line.
func (r *Result) MustFail(texts ...string) Diagnostic {
	r.t.Helper()
	if r.ExitCode == 0 {
		r.t.Fatalf("want an error with %q from %s", texts, r)
	}
	if len(r.Errors) == 0 {
		return r.find("an error", []Diagnostic{{Severity: "error", Detail: strings.Join(strings.Fields(r.Stderr), " ")}}, texts)
	}
	return r.find("an error", r.Errors, texts)
}

// MustWarn returns the first warning that contains all the texts, and fails the test if there is none.
func (r *Result) MustWarn(texts ...string) Diagnostic {
	r.t.Helper()
	return r.find("a warning", r.Warnings, texts)
}

// MustNotWarn fails the test if there is any warning.
func (r *Result) MustNotWarn() *Result {
	r.t.Helper()
	if len(r.Warnings) > 0 {
		r.t.Fatalf("want no warning from %s", r)
	}
	return r
}

// MustWarnOnly fails the test unless there is a warning, and the summary of every warning contains the text.
func (r *Result) MustWarnOnly(summary string) *Result {
	r.t.Helper()
	if len(r.Warnings) == 0 || slices.ContainsFunc(r.Warnings, func(d Diagnostic) bool { return !strings.Contains(d.Summary, summary) }) {
		r.t.Fatalf("want only warnings with %q from %s", summary, r)
	}
	return r
}

// MustDo fails the test unless these are all the planned actions.
func (r *Result) MustDo(actions map[string]string) *Result {
	r.t.Helper()
	if !maps.Equal(r.Actions, actions) {
		r.t.Fatalf("want the actions %v from %s", actions, r)
	}
	return r
}

func (r *Result) find(what string, diagnostics []Diagnostic, texts []string) Diagnostic {
	r.t.Helper()
	for _, d := range diagnostics {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(d.String(), text) }) {
			return d
		}
	}
	r.t.Fatalf("want %s with %q from %s", what, texts, r)
	return Diagnostic{}
}
