package registry

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
)

// storageOptions holds all our changes to the library's storage. None can be made
// later: completing a store starts a goroutine that reads its storage.
type storageOptions struct {
	generic.RESTOptionsGetter
	decoder runtime.Decoder
}

func (s storageOptions) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := s.RESTOptionsGetter.GetRESTOptions(resource, example)
	if err != nil {
		return options, err
	}
	config := *options.StorageConfig
	config.Codec = runtime.NewCodec(config.Codec, s.decoder)
	options.StorageConfig = &config
	options.Decorator = withPromptLists(options.Decorator)
	return options, nil
}
