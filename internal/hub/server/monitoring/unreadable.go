package monitoring

import (
	"context"
	"path"
	"strings"

	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// maxNamedRecords bounds the series for one kind. Further records appear as the first ones are removed.
const maxNamedRecords = 20

var unreadableRecord = describe("unreadable_record", "1 for each object in etcd that does not decode, by its key.", "key")

func (c Collector) collectUnreadable(out sink) {
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	for resource := range c.Cache.Stores {
		names, err := c.Cache.Stores.Unreadable(ctx, resource, "")
		if err != nil {
			klog.V(2).InfoS("Cannot look for unreadable records", "resource", resource, "err", err)
		}
		for _, name := range names[:min(len(names), maxNamedRecords)] {
			out.gauge(unreadableRecord, 1, strings.ToValidUTF8(path.Join(c.Prefix, v1alpha1.GroupName, resource, name.String()), "?"))
		}
	}
}
