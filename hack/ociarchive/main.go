// Command ociarchive packs folders and tar files into a container image, with no
// daemon. The result is an OCI archive that "docker load" reads too, and the
// same input always gives the same bytes.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
)

func main() {
	var i image
	output := flag.String("output", "", "File to write.")
	flag.StringVar(&i.name, "name", "", "Full name of the image, with its tag.")
	flag.StringVar(&i.architecture, "arch", runtime.GOARCH, "Architecture of the programs in it.")
	flag.StringVar(&i.config.User, "user", "65532:65532", "User and group to run as.")
	flag.Func("entrypoint", "A word of the command. Repeat it for each.", appendTo(&i.config.Entrypoint))
	flag.Func("env", "NAME=VALUE. Repeat it for each.", appendTo(&i.config.Env))
	flag.Parse()
	i.config.WorkingDir = "/"
	i.layers = flag.Args()
	if err := run(i, *output); err != nil {
		fmt.Fprintln(os.Stderr, "ociarchive:", err)
		os.Exit(1)
	}
}

func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		*list = append(*list, value)
		return nil
	}
}

func run(i image, output string) error {
	if i.name == "" || output == "" || len(i.layers) == 0 {
		return errors.New("give -name, -output and at least one layer, a folder or a tar file")
	}
	partial := output + ".partial"
	file, err := os.Create(partial)
	if err != nil {
		return err
	}
	defer os.Remove(partial)
	if err := errors.Join(i.write(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(partial, output)
}
