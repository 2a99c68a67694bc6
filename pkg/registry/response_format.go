package registry

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	yaml "go.yaml.in/yaml/v2"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// format turns compact JSON into what a client has asked for.
type format interface {
	writeDocument(w io.Writer, document []byte) error
	// aroundItems returns the text before and after the items. The last member of emptyList is key, an empty array.
	aroundItems(emptyList []byte, key string) (head, tail []byte, err error)
	writeItem(w *bufio.Writer, item []byte, first bool) error
}

type compactJSON struct{}

func (compactJSON) writeDocument(w io.Writer, document []byte) error {
	_, err := w.Write(append(document, '\n'))
	return err
}

func (compactJSON) aroundItems(emptyList []byte, _ string) (head, tail []byte, err error) {
	return bytes.TrimSuffix(emptyList, []byte("]}")), []byte("]}\n"), nil
}

func (compactJSON) writeItem(w *bufio.Writer, item []byte, first bool) error {
	if !first {
		_ = w.WriteByte(',') // The next write returns the error.
	}
	_, err := w.Write(item)
	return err
}

type indentedJSON struct{}

func (indentedJSON) writeDocument(w io.Writer, document []byte) error {
	_, err := w.Write(indent(document, ""))
	return err
}

func (indentedJSON) aroundItems(emptyList []byte, _ string) (head, tail []byte, err error) {
	return bytes.TrimSuffix(indent(emptyList, ""), []byte("]\n}")), []byte("\n  ]\n}"), nil
}

func (indentedJSON) writeItem(w *bufio.Writer, item []byte, first bool) error {
	const margin = "    "
	return compactJSON{}.writeItem(w, append([]byte("\n"+margin), indent(item, margin)...), first)
}

func indent(document []byte, margin string) []byte {
	var indented bytes.Buffer
	if tooDeepToIndent(document) || json.Indent(&indented, document, margin, "  ") != nil {
		return document
	}
	return indented.Bytes()
}

// blockYAML converts with a JSON parser. The library converts with its YAML parser, which refuses some valid JSON.
type blockYAML struct{}

func (blockYAML) writeDocument(w io.Writer, document []byte) error {
	if tooDeepToIndent(document) {
		// JSON is valid YAML.
		return compactJSON{}.writeDocument(w, document)
	}
	var tree any
	if err := utiljson.Unmarshal(document, &tree); err != nil {
		return err
	}
	text, err := yaml.Marshal(tree)
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

func (blockYAML) aroundItems(emptyList []byte, key string) (head, tail []byte, err error) {
	var members map[string]any
	if err := utiljson.Unmarshal(emptyList, &members); err != nil {
		return nil, nil, err
	}
	delete(members, key)
	head, err = yaml.Marshal(members)
	return append(head, key+":\n"...), nil, err
}

func (y blockYAML) writeItem(w *bufio.Writer, item []byte, _ bool) error {
	asList := append(append([]byte("["), item...), ']')
	if tooDeepToIndent(asList) {
		return compactJSON{}.writeDocument(w, append([]byte("- "), item...))
	}
	return y.writeDocument(w, asList)
}

// tooDeepToIndent bounds a response, whose indentation grows with the square of the depth.
// Requests cannot nest this deep, but an object stored by an older release can.
func tooDeepToIndent(document []byte) bool {
	const deepest = 40
	tokens := jsontext.NewDecoder(bytes.NewBuffer(document), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for tokens.StackDepth() <= deepest {
		if _, err := tokens.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
