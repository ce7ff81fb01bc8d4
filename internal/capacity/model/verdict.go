package model

// Outcome is the answer to "does it fit?".
type Outcome int

// The outcomes.
const (
	// Fits means that a packing exists, or that nothing grows.
	Fits Outcome = iota
	// DoesNotFit is given only when it is proven.
	DoesNotFit
	// NotChecked means that neither could be shown.
	NotChecked
)

func (o Outcome) String() string { return [...]string{"fits", "does not fit", "not checked"}[o] }

// The summaries of findings. Terraform folds warnings by summary, so they are fixed.
const (
	SummaryDoesNotFit  = "GPU request does not fit"
	SummaryNotChecked  = "GPU capacity not checked"
	SummaryInUse       = "GPUs are in use"
	SummaryOrder       = "GPU fit depends on order"
	SummaryTightMemory = "GPU request may not fit in memory"
	SummaryStuck       = "GPU work is waiting for room that does not exist"
	SummaryMoved       = "Object is destroyed and created under one name"
	SummaryAutoscaling = "Autoscaling maximum does not fit"
	SummaryQueued      = "GPU job will wait for room"
	SummaryUnknownNode = "No such node in exclude_nodes"
)

// Finding is one diagnostic, ready to show.
type Finding struct {
	// Error is false for a warning. It already reflects the Mode.
	Error   bool
	Summary string
	Detail  string
	// GPU is set when the fault is a resource name in this call's own claim
	// that the cluster does not know, so that the attribute can be marked.
	GPU string
}

// Verdict is the ledger's answer to one call.
type Verdict struct {
	// Outcome judges this call together with those before it.
	Outcome Outcome
	// Findings holds what has not been reported yet. A run has one refusal, so a
	// later call can be DoesNotFit without a finding.
	Findings []Finding
	// Token, if set, belongs in the private state. See Change.Token.
	Token string
}
