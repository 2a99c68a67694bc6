package sandboxtest

import (
	"errors"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
)

// copyWithoutDescriptions copies a folder of CRDs. Descriptions validate nothing,
// but they are most of the bytes that each new API server has to process.
func copyWithoutDescriptions(from, to string) error {
	definitions, err := crds.Load(from)
	err = errors.Join(err, os.Mkdir(to, 0o700))
	for name, definition := range definitions {
		dropDescriptions(definition.Object)
		manifest, marshalErr := yaml.Marshal(definition)
		err = errors.Join(err, marshalErr, os.WriteFile(filepath.Join(to, name+".yaml"), manifest, 0o600))
	}
	return err
}

func dropDescriptions(value any) {
	switch value := value.(type) {
	case kube.Fields:
		// A property named description holds a schema, and stays.
		if _, isText := value["description"].(string); isText {
			delete(value, "description")
		}
		for _, field := range value {
			dropDescriptions(field)
		}
	case []any:
		for _, item := range value {
			dropDescriptions(item)
		}
	}
}
