package capacity

import "github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"

// Types of package model.
type (
	Action     = model.Action
	Change     = model.Change
	Claim      = model.Claim
	Demand     = model.Demand
	Finding    = model.Finding
	Holder     = model.Holder
	ID         = model.ID
	Kind       = model.Kind
	Mode       = model.Mode
	Node       = model.Node
	NodeSupply = model.NodeSupply
	Options    = model.Options
	Outcome    = model.Outcome
	Quota      = model.Quota
	Resources  = model.Resources
	Rollout    = model.Rollout
	Snapshot   = model.Snapshot
	Supply     = model.Supply
	Traits     = model.Traits
	Verdict    = model.Verdict
	Waiting    = model.Waiting
)

// Constants of package model.
const (
	AnyGPU             = model.AnyGPU
	Destroy            = model.Destroy
	DoesNotFit         = model.DoesNotFit
	Fits               = model.Fits
	Keep               = model.Keep
	KindJob            = model.KindJob
	KindPod            = model.KindPod
	KindPool           = model.KindPool
	KindVM             = model.KindVM
	ModeError          = model.ModeError
	ModeOff            = model.ModeOff
	ModeRequire        = model.ModeRequire
	ModeWarn           = model.ModeWarn
	NotChecked         = model.NotChecked
	Resize             = model.Resize
	Start              = model.Start
	Stop               = model.Stop
	SummaryAutoscaling = model.SummaryAutoscaling
	SummaryDoesNotFit  = model.SummaryDoesNotFit
	SummaryInUse       = model.SummaryInUse
	SummaryMoved       = model.SummaryMoved
	SummaryNotChecked  = model.SummaryNotChecked
	SummaryOrder       = model.SummaryOrder
	SummaryQueued      = model.SummaryQueued
	SummaryStuck       = model.SummaryStuck
	SummaryTightMemory = model.SummaryTightMemory
	SummaryUnknownNode = model.SummaryUnknownNode
	Unknown            = model.Unknown
)

// Functions of package model.
var (
	RequiredAffinity = model.RequiredAffinity
	TraitsOf         = model.TraitsOf
	Unmodelled       = model.Unmodelled
)
