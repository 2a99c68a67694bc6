package fieldcheck

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	yaml "go.yaml.in/yaml/v3"
)

// docs/projects/limits.md states these limits.
const (
	// maxNamespacedBodyBytes leaves a manifest room for comments and indentation around the largest object that a Project may store.
	maxNamespacedBodyBytes = 256 << 10
	// MaxCopyBytes bounds what the copy operations of a JSON patch may add.
	MaxCopyBytes = 64 << 10
	// maxMoves bounds the copy and move operations of a JSON patch.
	maxMoves = 16
	// maxEntries bounds each list and map. The library's time to track their owners, and to report their faults, is quadratic.
	maxEntries = 256
	// maxKeyBytes keeps below the 1,024 characters that a YAML parser takes for a key.
	maxKeyBytes    = 1000
	maxNumberBytes = 64
)

// bounds limit how much larger than its JSON a value can be when it is indented or decoded.
type bounds struct {
	depth, values int
}

var (
	documentBounds = bounds{depth: 32, values: 10_000}
	// freeFormBounds are keyed by field name. They are tighter than documentBounds, because managedFields repeats each key at a deeper level.
	freeFormBounds = map[string]bounds{
		"parameters":      {depth: 16, values: 1000},
		"parameterSchema": {depth: 24, values: 4000},
	}
)

func (b bounds) exceededBy(depth, values int) string {
	switch {
	case depth > b.depth:
		return fmt.Sprintf("may be nested at most %d levels deep", b.depth)
	case values > b.values:
		return fmt.Sprintf("may hold at most %d values", b.values)
	default:
		return ""
	}
}

// measure returns the depth of a value and the number of values in it. A list or an object adds one to each.
func measure(value any) (depth, values int) {
	var children []any
	switch value := value.(type) {
	case object:
		for _, m := range value {
			children = append(children, m.value)
		}
	case []any:
		children = value
	default:
		return 0, 1
	}
	for _, child := range children {
		childDepth, childValues := measure(child)
		depth, values = max(depth, childDepth), values+childValues
	}
	return depth + 1, values + 1
}

// textProblem refuses the characters that Go writes into JSON unescaped and that YAML forbids.
// One of them in any object would fail kubectl get -o yaml for the whole list.
func textProblem(text string) string {
	for _, r := range text {
		if (r >= 0x7f && r <= 0x9f) || r == 0xfffe || r == 0xffff {
			return fmt.Sprintf("has the character %U, which YAML cannot hold; remove it", r)
		}
	}
	return ""
}

func keyProblem(key string) string {
	const longestEscape = len(`\u0000`)
	if len(key) > maxKeyBytes/longestEscape {
		// A string always encodes.
		if escaped, _ := json.Marshal(key); len(escaped) > maxKeyBytes {
			return fmt.Sprintf("a key may have at most %d bytes", maxKeyBytes)
		}
	}
	return cmp.Or(textProblem(key), unless(key != "<<", "YAML reads the key << as a merge; choose another"))
}

// numberProblem refuses a number that overflows or underflows a float64. Some
// decoders panic on it, and the schema validator would compute all its digits.
func numberProblem(number string) string {
	if len(number) <= maxNumberBytes {
		mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
		if value, err := strconv.ParseFloat(number, 64); err == nil && (value != 0 || !strings.ContainsAny(mantissa, "123456789")) {
			return ""
		}
	}
	return fmt.Sprintf("a number must fit a 64-bit float, and have at most %d characters; write a larger one in quotes", maxNumberBytes)
}

// expandedBytes is the size of a YAML node with each alias replaced by what it names.
// It stops counting once that is past the limit, which also ends a cycle.
func expandedBytes(node *yaml.Node, limit int) int {
	size := len(node.Value) + 1
	children := node.Content
	if node.Kind == yaml.AliasNode {
		children = []*yaml.Node{node.Alias}
	}
	for i := 0; i < len(children) && size <= limit; i++ {
		size += expandedBytes(children[i], limit-size)
	}
	return size
}
