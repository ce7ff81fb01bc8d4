package nodeconfig

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Record says, in an annotation of the changed object, who took a setting over
// and what it was before. It is written in the same patch as the change, so no
// crash can lose it. It is a stored format.
type Record[T any] struct {
	Owner string `json:"owner,omitempty"`
	Found T      `json:"found"`
}

// ReadAnnotation decodes an annotation. One that is missing or mangled is not found.
func ReadAnnotation[T any](object metav1.Object, key string) (value T, found bool) {
	if json.Unmarshal([]byte(object.GetAnnotations()[key]), &value) != nil {
		var none T
		return none, false
	}
	return value, true
}

// WriteAnnotation encodes an annotation.
func WriteAnnotation(object *metav1.ObjectMeta, key string, value any) error {
	text, err := json.Marshal(value)
	metav1.SetMetaDataAnnotation(object, key, string(text))
	return err
}

// CheckOwner refuses a setting that another state has taken over, as the two would undo each other.
func (c *Cluster) CheckOwner(subject, owner string) error {
	if owner == "" || owner == c.Owner {
		return nil
	}
	return fmt.Errorf("%s is managed by the Terraform state with the owner %q. Destroy it there, or import it here and remove it from that state", subject, owner)
}

// MarkConfigured records that this apply configures a subject. When a resource is renamed,
// Terraform may destroy the old one after it has made the new one, and that must undo nothing.
func (c *Cluster) MarkConfigured(subject string) {
	c.configured.Store(subject, struct{}{})
}

// IsConfigured reports whether MarkConfigured has been called.
func (c *Cluster) IsConfigured(subject string) bool {
	_, found := c.configured.Load(subject)
	return found
}
