package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var trailingSpace = regexp.MustCompile(`(?m)[ \t]+$`)

// flagReference returns a page with the help of every command of every program in cmd.
func flagReference(binDir string) ([]byte, error) {
	programs, err := os.ReadDir("cmd")
	if err != nil {
		return nil, err
	}
	page := bytes.NewBufferString(generatedNote + "# Flag reference\n\nWhat each program prints for `--help`:\n\n")
	for _, p := range programs {
		fmt.Fprintf(page, "- [`%s`](#%[1]s)\n", p.Name())
	}
	for _, p := range programs {
		if err := program(filepath.Join(binDir, p.Name())).writeHelp(page); err != nil {
			return nil, err
		}
	}
	return page.Bytes(), nil
}

// program is the path of a program built on cobra.
type program string

func (p program) writeHelp(page *bytes.Buffer, command ...string) error {
	args := slices.Concat(command, []string{"--help"})
	if slices.Equal(command, []string{"options"}) {
		args = command // the flags are this command's output
	}
	help, err := p.output(args...)
	if err != nil {
		return err
	}
	fmt.Fprintf(page, "\n%s %s\n\n```text\n%s\n```\n", either(len(command) == 0, "##", "###"),
		strings.Join(slices.Concat([]string{filepath.Base(string(p))}, command), " "), strings.TrimSpace(trailingSpace.ReplaceAllString(help, "")))

	completions, err := p.output(slices.Concat([]string{"__complete"}, command, []string{""})...)
	if err != nil {
		return err
	}
	for line := range strings.Lines(completions) {
		// Only subcommands and required flags come with a description.
		name, _, described := strings.Cut(line, "\t")
		if described && name != "help" && name != "completion" && !strings.HasPrefix(name, "-") {
			if err := p.writeHelp(page, slices.Concat(command, []string{name})...); err != nil {
				return err
			}
		}
	}
	return nil
}

// output runs the program with a fixed environment, so that no default in its help depends on the machine.
func (p program) output(args ...string) (string, error) {
	cmd := exec.Command(string(p), args...)
	cmd.Env = []string{"HOME=~", "KUBECONFIG=" + os.DevNull}
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return string(output), nil
}
