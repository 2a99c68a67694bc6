// Package artifacts embeds the manifests that ship with servicehub, so that an
// installed program needs no checkout.
package artifacts

import "embed"

// Manifests holds the YAML files of each folder here, such as catalog/class.yaml,
// and the plain manifests that the chart installs, such as chart/files/hub/rbac.yaml.
//
//go:embed */*.yaml chart/files
var Manifests embed.FS
