package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gpuplan/terraform-provider-gpu/internal/capacity/model"
)

const (
	// mostRows is how many nodes a refusal shows, and mostCells how wide a bar gets.
	mostRows  = 8
	mostCells = 16
)

// row is one node's share of one resource name.
type row struct {
	node, resource           string
	total, allocatable, free int64
	// obstacle says why the node takes no such work, and shortage what it lacks beside the GPUs.
	obstacle, shortage string
	holders            []*model.Holder
}

// Picture draws one row for each node and GPU resource name that show accepts:
// a bar of used and free units, the holders, and why the node takes no new work.
func Picture(s *model.Snapshot, opts model.Options, show func(node, resource string) bool) string {
	bare := *s
	bare.Waiting = nil
	w := newWorld(&bare, opts, nil)
	now := newScenario(w)
	holders := now.holdersByNode()
	var rows []row
	for i := range w.nodes {
		n := &w.nodes[i]
		for _, name := range slices.Sorted(maps.Keys(s.GPUNames)) {
			if r := now.row(i, name, holders[n.Name]); r.total > 0 && show(n.Name, name) {
				r.obstacle = (&filter{}).outage(n).String()
				rows = append(rows, r)
			}
		}
	}
	return draw(rows, opts.Owner, "", true)
}

func (s *scenario) holdersByNode() map[string][]*model.Holder {
	holders := map[string][]*model.Holder{}
	add := func(fp footprint) {
		for _, h := range fp.stay {
			holders[h.Node] = append(holders[h.Node], h)
		}
	}
	for id, all := range s.world.holders {
		if _, replaced := s.footprints[id]; !replaced {
			add(footprint{stay: all})
		}
	}
	for _, fp := range s.footprints {
		add(fp)
	}
	return holders
}

func (s *scenario) row(node int, resource string, holders []*model.Holder) row {
	n := &s.world.nodes[node]
	return row{
		node: n.Name, resource: resource, holders: holders,
		total: max(n.Capacity[resource], n.Allocatable[resource]), allocatable: n.Allocatable[resource],
		free: max(0, s.room.column(s.world.dimension(resource))[node]),
	}
}

// bar draws used units, then free ones, then unhealthy ones. Where one cell
// stands for several, a part that is not empty still gets a cell.
func (r row) bar() string {
	cells := min(r.total, mostCells)
	scaled := func(n int64) int64 { return min(n, max(1, n*cells/r.total)) }
	free, unhealthy := scaled(r.free), scaled(r.total-r.allocatable)
	return strings.Repeat("■", int(max(0, cells-free-unhealthy))) + strings.Repeat("□", int(free)) + strings.Repeat("×", int(unhealthy))
}

func (r row) remarks(owner string) string {
	unhealthy := ""
	if r.total > r.allocatable {
		unhealthy = fmt.Sprintf("%d unhealthy", r.total-r.allocatable)
	}
	return joinSome([]string{r.obstacle, r.shortage, unhealthy, describeHolders(r.holders, r.resource, owner)}, "; ")
}

// describeHolders gives "ml/notebook 1, research/llm 4 (owner research-prod)".
func describeHolders(holders []*model.Holder, resource, owner string) string {
	held, owners := map[model.ID]int64{}, map[model.ID]string{}
	for _, h := range holders {
		if n := h.Demand.GPUs[resource]; n > 0 {
			held[h.ID], owners[h.ID] = held[h.ID]+n, h.Owner
		}
	}
	var parts []string
	for i, id := range sortedIDs(held) {
		if i == mostListed-1 && len(held) > mostListed {
			parts = append(parts, fmt.Sprintf("%d more", len(held)-i))
			break
		}
		part := fmt.Sprintf("%s %d", id, held[id])
		if owners[id] != "" && owners[id] != owner {
			part += fmt.Sprintf(" (owner %s)", owners[id])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

// draw aligns the rows. Terraform wraps no line that starts with a space, so a diagnostic indents them.
func draw(rows []row, owner, indent string, withResource bool) string {
	cells := make([][4]string, len(rows))
	var widths [4]int
	for i, r := range rows {
		cells[i] = [4]string{r.node, r.resource, r.bar(), fmt.Sprint(r.free)}
		for j, cell := range cells[i] {
			widths[j] = max(widths[j], utf8.RuneCountInString(cell))
		}
	}
	lines := make([]string, len(rows))
	for i, c := range cells {
		line := fmt.Sprintf("%s%-*s  ", indent, widths[0], c[0])
		if withResource {
			line += fmt.Sprintf("%-*s  ", widths[1], c[1])
		}
		line = fmt.Sprintf("%s%-*s  %*s free   %s", line, widths[2], c[2], widths[3], c[3], rows[i].remarks(owner))
		lines[i] = strings.TrimRight(line, " ")
	}
	return strings.Join(lines, "\n")
}

// picture draws the nodes that matter most to a demand, and counts the others.
func (s *scenario) picture(d model.Demand) string {
	w, shape, holders := s.world, s.world.shape(d), s.holdersByNode()
	names := d.GPUs.Names()
	var open, closed []row
	for i := range w.nodes {
		for _, name := range names {
			r := s.row(i, name, holders[w.nodes[i].Name])
			r.obstacle = shape.filter.obstacle(&w.nodes[i]).String()
			switch {
			case r.total == 0:
			case r.obstacle != "":
				closed = append(closed, r)
			default:
				if a, short := s.room.shortage(shape, i); short && r.free >= d.GPUs[name] && d.GPUs[w.dimensions[a.dim]] == 0 {
					r.shortage = "only " + amountOf(w.dimensions[a.dim], a.n) + " free"
				}
				open = append(open, r)
			}
		}
	}
	freest := func(a, b row) int { return cmp.Compare(b.free, a.free) }
	slices.SortStableFunc(open, freest)
	slices.SortStableFunc(closed, freest)
	shownOpen := min(len(open), mostRows-min(len(closed), mostRows/2-1))
	shownClosed := min(len(closed), mostRows-shownOpen)
	return joinSome([]string{
		draw(slices.Concat(open[:shownOpen], closed[:shownClosed]), w.opts.Owner, "  ", len(names) > 1),
		summarize(open[shownOpen:], closed[shownClosed:]),
	}, "\n")
}

// shortage returns a resource that the node has too little of, and how much it has.
func (r *room) shortage(s *shape, node int) (amount, bool) {
	for _, a := range s.need {
		if free := r.column(a.dim)[node]; free < a.n {
			return amount{a.dim, max(0, free)}, true
		}
	}
	return amount{}, false
}

func summarize(open, closed []row) string {
	if len(open)+len(closed) == 0 {
		return ""
	}
	var parts []string
	if len(open) > 0 {
		parts = append(parts, fmt.Sprintf("%d with at most %d free", len(open), open[0].free))
	}
	byObstacle := map[string]int{}
	for _, r := range closed {
		byObstacle[r.obstacle]++
	}
	for _, obstacle := range slices.Sorted(maps.Keys(byObstacle)) {
		parts = append(parts, fmt.Sprintf("%d %s", byObstacle[obstacle], obstacle))
	}
	return fmt.Sprintf("  and %d more: %s", len(open)+len(closed), listOf(parts, itself))
}
