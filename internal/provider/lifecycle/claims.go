package lifecycle

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// ClaimTokenKey holds a text that tells one resource from another. A replacement is
// planned in two calls, and only the private state ties them together.
const ClaimTokenKey = "claim_token"

// Token returns a random text that the private state keeps under the key.
func (c *Call) Token(ctx context.Context, key string) (token string) {
	if !c.LoadPrivate(ctx, key, &token) {
		token = rand.Text()
		c.StorePrivate(ctx, key, token)
	}
	return token
}

// claimSet records what the resources of one run use, so that a conflict is found whichever of two is planned first.
type claimSet struct {
	mu        sync.Mutex
	bySubject map[string][]Claimant
}

// Claimant is a resource: its claim token, and its name in messages.
type Claimant struct{ Token, Description string }

func (c *claimSet) Add(subject string, by Claimant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySubject == nil {
		c.bySubject = map[string][]Claimant{}
	}
	c.bySubject[subject] = append(c.bySubject[subject], by)
}

// Rival describes a resource that has claimed the subject and has another token, or gives "".
func (c *claimSet) Rival(subject, token string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.bySubject[subject] {
		if other.Token != token {
			return other.Description
		}
	}
	return ""
}

// ClaimAll claims each subject, and returns the first that another resource has claimed too, with that resource.
func (c *Call) ClaimAll(ctx context.Context, description string, subjects ...string) (subject, rival string) {
	token := c.Token(ctx, ClaimTokenKey)
	for _, subject := range subjects {
		c.Claims.Add(subject, Claimant{token, description})
		if rival := c.Claims.Rival(subject, token); rival != "" {
			return subject, rival
		}
	}
	return "", ""
}

// Claim refuses a second resource of this plan for any of the settings, which are worded for the user.
func (c *Call) Claim(ctx context.Context, description string, settings ...string) error {
	if setting, rival := c.ClaimAll(ctx, description, settings...); rival != "" {
		return workload.Refuse("Two resources manage one setting", fmt.Sprintf(
			"Both %s and %s set %s, so each would undo the other. Keep one of them.", rival, description, setting))
	}
	return nil
}

// ClaimName refuses a second resource of this plan for one object, such as "VM ml/train".
func (c *Call) ClaimName(ctx context.Context, object string) error {
	if len(c.UnknownAmong("name", "namespace", "cluster")) > 0 {
		return nil
	}
	if _, rival := c.ClaimAll(ctx, object, object); rival != "" {
		return workload.Refuse("Two resources have one name", fmt.Sprintf("Two resources of this plan describe %s. Rename one of them.", object))
	}
	return nil
}
