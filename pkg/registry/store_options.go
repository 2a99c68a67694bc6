package registry

import (
	"context"
	"hash/maphash"
	"path"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/client-go/tools/cache"
)

// storageOptions applies this package's changes to the library's storage. They cannot be
// made later, because completing a store starts a goroutine that reads its storage.
type storageOptions struct {
	generic.RESTOptionsGetter
	onWrite func(ctx context.Context, bytes int)
}

func (s storageOptions) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := s.RESTOptionsGetter.GetRESTOptions(resource, example)
	if err != nil {
		return options, err
	}
	config := *options.StorageConfig
	if config.Transformer == nil {
		config.Transformer = identity.NewEncryptCheckTransformer()
	}
	checked := &checkedCodec{
		Codec: runtime.NewCodec(config.Codec, recordDecoder{example}), Transformer: config.Transformer,
		example: example, root: path.Join("/", config.Prefix, options.ResourcePrefix) + "/", onWrite: s.onWrite, seed: maphash.MakeSeed(),
	}
	config.Codec, config.Transformer = checked, checked
	options.StorageConfig = &config
	options.Decorator = withWrappers(options.Decorator)
	return options, nil
}

func withWrappers(newStorage generic.StorageDecorator) generic.StorageDecorator {
	return func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newItem, newList func() runtime.Object, attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		made, destroy, err := newStorage(config, prefix, key, newItem, newList, attributes, triggers, indexers)
		if err != nil {
			return nil, nil, err
		}
		return hiddenPlaceholders{progressRequester{made}}, destroy, nil
	}
}
