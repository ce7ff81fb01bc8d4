package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Rewrite changes a JSON document in memory, such as the spec of an immutable object that is to be
// copied. What T does not declare survives, unless the pointer, map entry or list item that holds it
// is removed. An edited list item is recognised by its name; one that has none counts as a new item.
func Rewrite[T any](document json.RawMessage, change func(*T) error) (json.RawMessage, error) {
	value, err := decode[T](document, nil)
	if err != nil {
		return nil, err
	}
	wanted, _, err := rewrite(document, &value, change)
	return wanted, err
}

// rewrite takes a pointer to the decoded document.
func rewrite[P any](document []byte, value P, change func(P) error) (wanted []byte, changed bool, err error) {
	before, err := json.Marshal(value)
	if err != nil {
		return nil, false, err
	}
	if err := change(value); err != nil {
		return nil, false, err
	}
	after, err := json.Marshal(value)
	if err != nil || bytes.Equal(before, after) {
		return document, false, err
	}

	// JSON does not tell a struct that became zero, whose undeclared fields must stay, from a
	// pointer that became nil. So both are first emptied, and what the type then still sees is removed.
	draft, err := merger{keepUndeclared: true}.overJSON(document, before, after)
	redecoded, err := decode[P](draft, err)
	if err != nil {
		return nil, false, err
	}
	seen, err := json.Marshal(redecoded)
	if err != nil {
		return nil, false, err
	}
	wanted, err = merger{}.overJSON(draft, seen, after)
	return wanted, true, err
}

// merger applies the difference between before and after to live.
// before is live without the fields that the Go type does not declare.
type merger struct {
	// keepUndeclared keeps the undeclared fields of an object that after lacks.
	keepUndeclared bool
}

func (m merger) overJSON(live, before, after []byte) ([]byte, error) {
	var liveTree, beforeTree, afterTree any
	if err := errors.Join(
		utiljson.Unmarshal(live, &liveTree), utiljson.Unmarshal(before, &beforeTree), utiljson.Unmarshal(after, &afterTree),
	); err != nil {
		return nil, err
	}
	return json.Marshal(m.over(liveTree, beforeTree, afterTree))
}

func (m merger) over(live, before, after any) any {
	switch after := after.(type) {
	case map[string]any:
		liveFields, isObject := live.(map[string]any)
		// An object in which T declares nothing that is set may be missing from before.
		if beforeFields, ok := before.(map[string]any); isObject && (ok || before == nil) {
			return m.overFields(liveFields, beforeFields, after)
		}
	case []any:
		liveItems, _ := live.([]any)
		if beforeItems, ok := before.([]any); ok && len(beforeItems) == len(liveItems) {
			return m.overItems(liveItems, beforeItems, after)
		}
	}
	return after
}

func (m merger) overFields(live, before, after map[string]any) map[string]any {
	result := maps.Clone(live)
	for key, old := range before {
		if _, kept := after[key]; kept {
			continue
		}
		delete(result, key)
		undeclared, _ := m.over(live[key], old, map[string]any{}).(map[string]any)
		if m.keepUndeclared && len(undeclared) > 0 {
			result[key] = undeclared
		}
	}
	for key, value := range after {
		if !reflect.DeepEqual(before[key], value) {
			result[key] = m.over(live[key], before[key], value)
		}
	}
	return result
}

// overItems is needed because a merge patch replaces a list whole.
func (m merger) overItems(live, before, after []any) []any {
	result := slices.Clone(after)
	matched := make([]bool, len(before))
	done := make([]bool, len(after))
	// Untouched items go first, so that an edited one cannot take their place.
	for _, same := range []func(a, b any) bool{reflect.DeepEqual, sameName} {
		for i, item := range after {
			for j := 0; j < len(before) && !done[i]; j++ {
				if !matched[j] && same(before[j], item) {
					result[i], matched[j], done[i] = m.over(live[j], before[j], item), true, true
				}
			}
		}
	}
	return result
}

func sameName(a, b any) bool {
	name := itemName(a)
	return name != "" && name == itemName(b)
}

func itemName(item any) string {
	fields, _ := item.(map[string]any)
	if metadata, embedded := fields["metadata"]; embedded {
		return itemName(metadata)
	}
	name, _ := fields["name"].(string)
	return name
}
