package workload

import "testing"

func TestIsIgnition(t *testing.T) {
	const config = `{"ignition": {"version": "3.2.0"}, "passwd": {}}`
	for text, want := range map[string]bool{
		config: true, "\uFEFF\r\n  " + config + "\n": true,
		"": false, "#cloud-config\n" + config: false, `{"packages": ["ignition"]}`: false, `{"ignition": "no"}`: false,
	} {
		if got := IsIgnition(text); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
