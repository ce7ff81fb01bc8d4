package workload

import (
	"encoding/json"
	"strings"
)

// IsIgnition reports whether user data is an Ignition config, which Flatcar and CoreOS read in place of cloud-init.
func IsIgnition(text string) bool {
	var config struct {
		Ignition *struct{} `json:"ignition"`
	}
	err := json.Unmarshal([]byte(strings.TrimLeft(text, "\uFEFF \t\r\n")), &config)
	return err == nil && config.Ignition != nil
}
