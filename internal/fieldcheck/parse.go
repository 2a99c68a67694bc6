package fieldcheck

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/yaml"
)

// object keeps a repeated key's every value, because the typed decoder parses each of them.
type object []member

type member struct {
	key   string
	value any
}

// last is the value that a decoder ends up with; nil if there is none.
func last(value any, key string) (found any) {
	members, _ := value.(object)
	for _, m := range members {
		if m.key == key {
			found = m.value
		}
	}
	return found
}

// parse returns nil, which passes every check, for a body that no decoder accepts and that they must describe themselves.
func parse(body []byte, mediaType string) any {
	if strings.HasSuffix(mediaType, "yaml") && !json.Valid(body) {
		body, _ = yaml.YAMLToJSON(body)
	}
	// It accepts as much as the most lenient decoder, which also ignores what follows the value. It bounds the depth.
	document, err := readValue(jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)))
	if err != nil {
		return nil
	}
	return document
}

func readValue(tokens *jsontext.Decoder) (any, error) {
	token, err := tokens.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return readObject(tokens)
	case '[':
		return readList(tokens)
	case '"':
		return token.String(), nil
	case '0':
		return json.Number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	default:
		return nil, nil
	}
}

func readObject(tokens *jsontext.Decoder) (object, error) {
	members := object{}
	for tokens.PeekKind() != '}' {
		key, err := tokens.ReadToken()
		if err != nil {
			return nil, err
		}
		m := member{key: key.String()}
		if m.value, err = readValue(tokens); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	_, err := tokens.ReadToken()
	return members, err
}

func readList(tokens *jsontext.Decoder) ([]any, error) {
	items := []any{}
	for tokens.PeekKind() != ']' {
		item, err := readValue(tokens)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := tokens.ReadToken()
	return items, err
}
