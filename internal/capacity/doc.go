// Package capacity decides whether GPU work fits a cluster, where it should go, and how to explain
// a refusal. It knows neither Terraform nor the network. Its inputs and results are in package model,
// and its solver is package binpack.
//
// # One plan
//
// Take a plan that keeps the VM "notebook" and creates the VM "train". Terraform shows the provider
// one resource at a time, and each becomes a call of [Ledger.Record].
//
//  1. The ledger stores each call as an entry (ledger.go). Keeping "notebook" starts nothing, so the
//     verdict is "fits" and the cluster is not read. Creating "train" makes it read one snapshot.
//  2. The snapshot is indexed as a world (world.go). That applies planned supply (supply.go), and
//     decides which work without a node keeps its room and which is stuck (waiting.go).
//  3. A plan lays the entries over the world (plan.go). Each object gets a footprint: its pods that
//     stay on their nodes, and its pods that need one. "notebook" has one that stays, and "train" one
//     that needs a node. Pools have rules of their own (pool.go, rollout.go).
//  4. Footprints depend on a view, which is a set of assumptions. The zero view assumes all in the
//     plan's favour, such as that objects of our owner leave unless a call has shown them. So what
//     does not fit under it is proven not to fit. Stricter views only lead to warnings.
//  5. The footprints under one view make a scenario (scenario.go). Its check looks at permitted
//     devices and quotas (quota.go), and then packs the pods that need a node.
//  6. Pods that the scheduler cannot tell apart share a shape (shape.go), whose filter gives the nodes
//     that they may use (filter.go). Shapes with the same GPUs and nodes form a group, and groups that
//     share a node form a family. Families do not compete, so each is packed by itself.
//  7. The packing (packing.go) puts "train" beside the assignment found so far. If there is no room,
//     it repacks a few nodes, and then the whole family (repack.go). The solver has a budget of steps.
//     If that runs out, the verdict is "not checked".
//  8. The outcome becomes findings in the ledger's report (judge.go, order.go). For a refusal an
//     explainer says why (explain.go), draws the nodes (picture.go) and tries remedies (suggest.go).
//
// A new kind of refusal or warning is a method in judge.go that plan.judge calls, and a summary in
// package model.
//
// # Its apply
//
// Apply runs in another process, with a [Placer] (placer.go). [Placer.Foresee] gives it the memos of
// recent plans (memo.go). [Placer.Place] builds a scenario from a recent snapshot and the room that it
// has promised so far (reservation.go), and checks "train" in it as above. It then chooses a node that
// leaves room for the claims still to come (choose.go), and reserves it.
package capacity
