package vm

import (
	"testing"
)

func TestCloudInitThatTheGuestWouldIgnoreIsRefused(t *testing.T) {
	for text, refused := range map[string]bool{
		"---\n#cloud-config\n": true, "\ufeff---\r\n#cloud-config\r\n": true, "```yaml\n#cloud-config\n```\n": true,
		"\n#cloud-config\n---\n": false, "## template: jinja\n#cloud-config\n": false, "---\nversion: v1alpha1\n": false,
		"#!/bin/sh\ncat <<E\n---\n#cloud-config\nE\n": false, "": false,
	} {
		if err := checkCloudInit(text); (err != nil) != refused {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
