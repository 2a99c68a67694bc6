package main

import (
	"archive/tar"
	"bytes"
	_ "crypto/sha256" // go-digest uses only hashes that are linked in
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

type image struct {
	name         string
	architecture string
	config       oci.ImageConfig
	// layers are paths of folders and of uncompressed tar files, lowest first.
	layers []string
}

// dockerManifest is the entry that Docker reads in place of the index.
type dockerManifest struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func (i image) write(w io.Writer) error {
	colon := strings.LastIndex(i.name, ":")
	if colon <= strings.LastIndex(i.name, "/") {
		return fmt.Errorf("the name %q has no tag", i.name)
	}
	a := &archive{Writer: tar.NewWriter(w)}
	platform := oci.Platform{OS: "linux", Architecture: i.architecture}
	config := oci.Image{Platform: platform, Config: i.config, RootFS: oci.RootFS{Type: "layers"}}
	manifest := oci.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest}
	docker := dockerManifest{RepoTags: []string{i.name}}
	for _, source := range i.layers {
		content, err := readLayer(source)
		if err != nil {
			return fmt.Errorf("layer %s: %w", source, err)
		}
		layer := a.addBlob(oci.MediaTypeImageLayer, content)
		manifest.Layers = append(manifest.Layers, layer)
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
		docker.Layers = append(docker.Layers, blobPath(layer))
	}
	manifest.Config = a.addBlob(oci.MediaTypeImageConfig, a.encode(config))
	docker.Config = blobPath(manifest.Config)

	entry := a.addBlob(oci.MediaTypeImageManifest, a.encode(manifest))
	entry.Platform = &platform
	entry.Annotations = map[string]string{oci.AnnotationRefName: i.name[colon+1:], "io.containerd.image.name": i.name}
	a.add(oci.ImageIndexFile, a.encode(oci.Index{Versioned: manifest.Versioned, MediaType: oci.MediaTypeImageIndex, Manifests: []oci.Descriptor{entry}}))
	a.add(oci.ImageLayoutFile, a.encode(oci.ImageLayout{Version: oci.ImageLayoutVersion}))
	a.add("manifest.json", a.encode([]dockerManifest{docker}))
	if a.err != nil {
		return a.err
	}
	return a.Close()
}

// archive keeps the first error, and writes nothing after it.
type archive struct {
	*tar.Writer
	err error
}

func (a *archive) encode(document any) (content []byte) {
	if a.err == nil {
		content, a.err = json.Marshal(document)
	}
	return content
}

func (a *archive) add(name string, content []byte) {
	if a.err == nil {
		a.err = a.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
	}
	if a.err == nil {
		_, a.err = a.Write(content)
	}
}

func (a *archive) addBlob(mediaType string, content []byte) oci.Descriptor {
	blob := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
	a.add(blobPath(blob), content)
	return blob
}

func blobPath(blob oci.Descriptor) string {
	return path.Join(oci.ImageBlobsDir, blob.Digest.Algorithm().String(), blob.Digest.Encoded())
}

func readLayer(source string) ([]byte, error) {
	info, err := os.Stat(source)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return os.ReadFile(source)
	}
	var layer bytes.Buffer
	w, folder := tar.NewWriter(&layer), os.DirFS(source)
	if err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		return addEntry(w, folder, name, entry)
	}); err != nil {
		return nil, err
	}
	err = w.Close()
	return layer.Bytes(), err
}

// addEntry keeps nothing of the builder: no owner, time or umask.
func addEntry(w *tar.Writer, folder fs.FS, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: 0o755}
	var content []byte
	switch mode := info.Mode(); {
	case mode.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
	case mode&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = fs.ReadLink(folder, name)
	case mode.IsRegular():
		if mode&0o100 == 0 {
			header.Mode = 0o644
		}
		content, err = fs.ReadFile(folder, name)
		header.Size = int64(len(content))
	default:
		err = fmt.Errorf("%s is not a file, a folder or a link", name)
	}
	if err != nil {
		return err
	}
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	_, err = w.Write(content)
	return err
}
