// Command packimage builds a container image from folders and tar files, with
// go-containerregistry. The crane program cannot do this, because it needs a
// registry to set an entrypoint or a user.
//
// The output is an OCI archive that "docker load" also reads. The same input always gives the same bytes.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/spf13/pflag"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "packimage:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	config := &v1.ConfigFile{OS: "linux", Config: v1.Config{WorkingDir: "/"}, RootFS: v1.RootFS{Type: "layers"}}
	flags := pflag.NewFlagSet("packimage", pflag.ExitOnError)
	output := flags.String("output", "", "File to write.")
	reference := flags.String("name", "", "Full name of the image, with its tag.")
	flags.StringVar(&config.Architecture, "arch", runtime.GOARCH, "Architecture of the programs in it.")
	flags.StringVar(&config.Config.User, "user", "65532:65532", "User and group to run as.")
	flags.StringArrayVar(&config.Config.Entrypoint, "entrypoint", nil, "A word of the command. Repeat it for each.")
	flags.StringArrayVar(&config.Config.Env, "env", nil, "NAME=VALUE. Repeat it for each.")
	_ = flags.Parse(args) // It exits on an error.
	if *output == "" || flags.NArg() == 0 {
		return errors.New("give --name, --output and the layers, lowest first; each is a folder or an uncompressed tar file")
	}
	tag, err := name.NewTag(*reference, name.WithDefaultTag(""))
	if err != nil {
		return err
	} else if tag.TagStr() == "" {
		return fmt.Errorf("the name %q has no tag", *reference)
	}

	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), config)
	if err != nil {
		return err
	}
	for _, source := range flags.Args() {
		content, err := asTar(source)
		if err != nil {
			return fmt.Errorf("layer %s: %w", source, err)
		}
		if image, err = mutate.AppendLayers(image, static.NewLayer(content, types.OCIUncompressedLayer)); err != nil {
			return err
		}
	}
	return save(image, *config.Platform(), tag, *output)
}

// save archives an OCI layout together with manifest.json, which Docker reads in place of the index.
func save(image v1.Image, platform v1.Platform, tag name.Tag, output string) error {
	folder, err := os.MkdirTemp("", "packimage")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	oci, layoutErr := layout.Write(folder, empty.Index)
	manifest, err := image.Manifest()
	if err := errors.Join(layoutErr, err); err != nil {
		return err
	}

	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	docker := tarball.Descriptor{Config: blob(manifest.Config), RepoTags: []string{tag.String()}}
	for _, layer := range manifest.Layers {
		docker.Layers = append(docker.Layers, blob(layer))
	}
	dockerJSON, err := json.Marshal(tarball.Manifest{docker})
	names := map[string]string{"org.opencontainers.image.ref.name": tag.TagStr(), "io.containerd.image.name": tag.String()}
	if err := errors.Join(err,
		oci.WriteFile("manifest.json", dockerJSON, 0o644),
		oci.AppendImage(image, layout.WithPlatform(platform), layout.WithAnnotations(names)),
	); err != nil {
		return err
	}
	archive, err := asTar(folder)
	if err != nil {
		return err
	}
	return os.WriteFile(output, archive, 0o644)
}
