package provider

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
)

// claimTokenKey holds a text that tells one resource from another. A replacement is
// planned in two calls, and only the private state ties them together.
const claimTokenKey = "claim_token"

// token returns a random text that the private state keeps under the key.
func (c *call) token(ctx context.Context, key string) (token string) {
	if !c.recall(ctx, key, &token) {
		token = rand.Text()
		c.remember(ctx, key, token)
	}
	return token
}

// claims records what the resources of one run use, so that a conflict is found whichever of two is planned first.
type claims struct {
	mu        sync.Mutex
	bySubject map[string][]claimant
}

type claimant struct{ token, description string }

func (c *claims) add(subject string, by claimant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySubject == nil {
		c.bySubject = map[string][]claimant{}
	}
	c.bySubject[subject] = append(c.bySubject[subject], by)
}

// rival describes a resource that has claimed the subject and has another token, or gives "".
func (c *claims) rival(subject, token string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.bySubject[subject] {
		if other.token != token {
			return other.description
		}
	}
	return ""
}

// contest claims each subject, and returns the first that another resource has claimed too, with that resource.
func (c *call) contest(ctx context.Context, description string, subjects ...string) (subject, rival string) {
	token := c.token(ctx, claimTokenKey)
	for _, subject := range subjects {
		c.claims.add(subject, claimant{token, description})
		if rival := c.claims.rival(subject, token); rival != "" {
			return subject, rival
		}
	}
	return "", ""
}

// claim refuses a second resource of this plan for any of the settings, which are worded for the user.
func (c *call) claim(ctx context.Context, description string, settings ...string) error {
	if setting, rival := c.contest(ctx, description, settings...); rival != "" {
		return &problem{"Two resources manage one setting", fmt.Sprintf(
			"Both %s and %s set %s, so each would undo the other. Keep one of them.", rival, description, setting)}
	}
	return nil
}

// claimName refuses a second resource of this plan for one object, such as "VM ml/train".
func (c *call) claimName(ctx context.Context, object string) error {
	if len(c.unknownAmong("name", "namespace", "cluster")) > 0 {
		return nil
	}
	if _, rival := c.contest(ctx, object, object); rival != "" {
		return &problem{"Two resources have one name", fmt.Sprintf("Two resources of this plan describe %s. Rename one of them.", object)}
	}
	return nil
}
