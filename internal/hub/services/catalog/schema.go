package catalog

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// OfferedSchema returns the class's parameter schema without what Resolve and Unsupported refuse on this plan.
// It is for forms and generated clients. The hub checks a service against the class's own schema, so that a refusal names its real cause.
func (e Entries) OfferedSchema() *runtime.RawExtension {
	whole, plan := e.Class.Spec.ParameterSchema, e.Plan.Spec
	var root schemaNode
	if whole == nil || kjson.UnmarshalCaseSensitivePreserveInts(whole.Raw, &root) != nil || root == nil {
		return whole
	}

	for _, path := range e.Class.Spec.CredentialInputs {
		root.remove(path)
	}
	if !slices.Contains(plan.Operations.Allowed, v1alpha1.OperationVerifyBackup) {
		root.remove("backup.verifyEveryDays")
	}
	if exposure := root.property("expose.type"); exposure != nil {
		exposure["enum"], exposure["default"] = []any{"internal"}, "internal"
	}
	if retention := root.property("backup.retentionDays"); retention != nil {
		retention.bound(int64(plan.Backup.MinRetentionDays), int64(plan.Backup.MaxRetentionDays))
		retention["default"] = int64(plan.Backup.RetentionDays)
	}
	if schedule := root.property("backup.schedule"); schedule != nil {
		schedule["default"] = plan.Backup.Schedule
		schedule["description"] = fmt.Sprintf("Five cron fields, in UTC. Backups must be at least %d minutes apart.", plan.Backup.MinScheduleIntervalMinutes)
	}
	needsBackups := slices.Equal(plan.AllowedDeletionPolicies, []v1alpha1.DeletionPolicy{v1alpha1.DeletionSnapshotAndDelete})
	if enabled := root.property("backup.enabled"); enabled != nil && needsBackups {
		enabled["enum"] = []any{true}
	}

	// The schema was decoded from JSON, so it encodes.
	raw, _ := json.Marshal(root)
	return &runtime.RawExtension{Raw: raw}
}

// schemaNode is an object of a JSON Schema. It holds only the types that JSON decodes to.
type schemaNode map[string]any

func (n schemaNode) child(key string) schemaNode {
	child, _ := n[key].(map[string]any)
	return child
}

// property returns the schema of the parameter at a dotted path below the root n, or nil. Changing it changes no other parameter.
func (n schemaNode) property(path string) schemaNode {
	node := n
	for name := range strings.SplitSeq(path, ".") {
		n.inline(node)
		node = node.child("properties").child(name)
	}
	n.inline(node)
	return node
}

// inline replaces a node's reference into the root n with a copy of its target, which other parameters may share.
func (n schemaNode) inline(node schemaNode) {
	reference, _ := node["$ref"].(string)
	pointer, local := strings.CutPrefix(reference, "#/")
	if !local {
		return
	}
	target := n
	for key := range strings.SplitSeq(pointer, "/") {
		target = target.child(key)
	}
	if target == nil {
		return
	}
	delete(node, "$ref")
	own := maps.Clone(node)
	maps.Copy(node, runtime.DeepCopyJSON(target))
	maps.Copy(node, own)
}

// remove takes the parameter at a dotted path out of the root n.
func (n schemaNode) remove(path string) {
	parent, name := n, path
	if at := strings.LastIndexByte(path, '.'); at >= 0 {
		parent, name = n.property(path[:at]), path[at+1:]
	}
	n.inline(parent)
	switch properties := parent.child("properties"); {
	case properties[name] == nil:
	case parent["additionalProperties"] == false:
		delete(properties, name)
	default:
		// Without an entry, the schema would take any value for it.
		properties[name] = false
	}
}

// bound narrows an integer's range, and never widens it.
func (n schemaNode) bound(least, most int64) {
	if own, has := n["minimum"].(int64); has {
		least = max(least, own)
	}
	if own, has := n["maximum"].(int64); has {
		most = min(most, own)
	}
	n["minimum"], n["maximum"] = least, most
}
