package vm

import (
	"context"
	"fmt"

	"github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// The conflicts between a VM and the other VMs of its plan, or the objects of its namespace.

// The subjects that VMs claim, before the name of a PVC.
const (
	ownsVolume    = "disk "
	needsVolume   = "needs "
	deletesVolume = "deletes "
)

// checkSurroundings looks at all that a VM needs beside room on a node. before is zero for a new VM.
func (p planner) checkSurroundings(ctx context.Context, platform workload.VMPlatform, before, after workload.VM) error {
	if len(p.UnknownAmong("name")) > 0 {
		return nil
	}
	if err := p.claimParts(ctx, platform, before, after); err != nil {
		return err
	}
	if p.InApply() {
		return nil // What it has cached may be older than what this apply has made, and each write checks for itself.
	}
	if before.UID == "" {
		p.CheckNamespace(ctx, after.Ref)
		if err := p.checkNewVM(ctx, platform, after); err != nil {
			return err
		}
	}
	obstacles, err := platform.Obstacles(ctx, before, after)
	p.ReportObstacles(obstacles...)
	return err
}

// claimParts refuses a VM whose disks or Service would have the names of another's, or that needs a disk which this plan deletes.
func (p planner) claimParts(ctx context.Context, namer workload.VolumeNamer, before, after workload.VM) error {
	var parts []string
	volumes := workload.VolumesAfter(namer, before, after)
	for _, key := range after.OwnDisks() {
		if volume := volumes[key]; volume != "" {
			parts = append(parts, ownsVolume+after.Namespace+"/"+volume)
		}
	}
	if services, ok := namer.(workload.ServiceNamer); ok && after.External.Enabled() {
		parts = append(parts, "Service "+after.Namespace+"/"+services.ServiceName(after.Name))
	}
	description := "VM " + after.String()
	if part, rival := p.ClaimAll(ctx, description, parts...); rival != "" {
		return workload.Refuse("Two VMs need one name", fmt.Sprintf("Both %s and %s would have %s. Rename one of the VMs or disks.", rival, description, part))
	}
	for _, volume := range workload.NeededVolumes(namer, after) {
		p.Claims.Add(needsVolume+volume.String(), lifecycle.Claimant{Token: p.Token(ctx, lifecycle.ClaimTokenKey), Description: description})
		if owner := p.Claims.Rival(deletesVolume+volume.String(), ""); owner != "" {
			return neededDiskError(description, volume, owner)
		}
	}
	return nil
}

// claimDeletion refuses to delete a disk that a VM of this plan is about to attach or clone, as apply has no order between the two.
func (p planner) claimDeletion(ctx context.Context, vm workload.VM, keys []string) error {
	description := "VM " + vm.String()
	for _, key := range keys {
		volume := workload.Ref{Namespace: vm.Namespace, Name: vm.Volumes[key]}
		token := p.Token(ctx, lifecycle.ClaimTokenKey)
		p.Claims.Add(deletesVolume+volume.String(), lifecycle.Claimant{Token: token, Description: description})
		if user := p.Claims.Rival(needsVolume+volume.String(), token); user != "" {
			return neededDiskError(user, volume, description)
		}
	}
	return nil
}

func neededDiskError(user string, volume workload.Ref, owner string) error {
	return workload.Refuse("Plan deletes a disk that it needs", fmt.Sprintf(
		"%s needs disk %s, which this plan deletes as a disk of %s. %s", user, volume, owner, keepDiskAdvice))
}
