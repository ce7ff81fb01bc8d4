package launcher

import "slices"

// Match says, for each wanted name, which of the existing entries is to carry it, or -1 if it needs a new one.
// An entry whose name is no longer wanted takes one that is new, so that a swap keeps the entry's other settings.
func Match(existing, wanted []string) []int {
	entries := slices.Repeat([]int{-1}, len(wanted))
	used := make([]bool, len(existing))
	for _, swap := range []bool{false, true} {
		for w, name := range wanted {
			for e := range existing {
				if entries[w] < 0 && !used[e] && (swap || existing[e] == name) {
					entries[w], used[e] = e, true
				}
			}
		}
	}
	return entries
}
