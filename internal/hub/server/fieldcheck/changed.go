package fieldcheck

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// Changed returns the JSON of an object without the parts that equal those of the stored one.
// The parts are the spec, the status, each member of the metadata, and each entry of managedFields.
func Changed(encoded, stored []byte) []byte {
	object, oldObject := decode[members](encoded), decode[members](stored)
	metadata, oldMetadata := decode[members](object["metadata"]), decode[members](oldObject["metadata"])
	oldEntries := decode[[]json.RawMessage](oldMetadata["managedFields"])
	entries := slices.DeleteFunc(decode[[]json.RawMessage](metadata["managedFields"]), func(entry json.RawMessage) bool {
		return slices.ContainsFunc(oldEntries, func(old json.RawMessage) bool { return bytes.Equal(old, entry) })
	})
	metadata.dropThoseOf(oldMetadata)
	metadata["managedFields"] = encode(entries)
	object.dropThoseOf(oldObject)
	object["metadata"] = encode(metadata)
	return encode(object)
}

type members map[string]json.RawMessage

func (m members) dropThoseOf(old members) {
	maps.DeleteFunc(m, func(key string, value json.RawMessage) bool { return bytes.Equal(value, old[key]) })
}

// decode and encode are given only parts of an object that the server has decoded. A missing part is the zero T.
func decode[T any](part []byte) (value T) {
	_ = json.Unmarshal(part, &value)
	return value
}

func encode[T any](value T) []byte {
	part, _ := json.Marshal(value)
	return part
}
