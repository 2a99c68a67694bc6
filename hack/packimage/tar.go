package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// asTar archives a folder, or reads a file that is an archive already.
func asTar(source string) ([]byte, error) {
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		return os.ReadFile(source)
	}
	var archive bytes.Buffer
	w, folder := tar.NewWriter(&archive), os.DirFS(source)
	err := errors.Join(fs.WalkDir(folder, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		return addEntry(w, folder, name)
	}), w.Close())
	return archive.Bytes(), err
}

// addEntry leaves out the file's owner, its times and the builder's umask, which tar.Writer.AddFS would keep.
func addEntry(w *tar.Writer, folder fs.FS, name string) error {
	info, err := fs.Lstat(folder, name)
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
	if err := errors.Join(err, w.WriteHeader(header)); err != nil {
		return err
	}
	_, err = w.Write(content)
	return err
}
