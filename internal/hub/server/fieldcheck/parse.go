package fieldcheck

import (
	"bytes"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/internal/program/printable"
)

// object keeps every value of a repeated key, because the typed decoder parses each of them.
type object []member

type member struct {
	key   string
	value any
}

// last returns the last value of a key, which is the one that a decoder keeps. It is nil if there is none.
func last(value any, key string) (found any) {
	members, _ := value.(object)
	for _, m := range members {
		if m.key == key {
			found = m.value
		}
	}
	return found
}

// parse reads a JSON document. The error is a *field.Error if the document breaks a limit.
// Like the most lenient of the server's decoders, it ignores what follows the first value.
func parse(document []byte, options ...jsontext.Options) (any, error) {
	p := parser{tokens: jsontext.NewDecoder(bytes.NewBuffer(document), append(options, jsontext.AllowDuplicateNames(true))...)}
	return p.readValue()
}

type parser struct {
	tokens *jsontext.Decoder
	values int
}

func (p *parser) readValue() (any, error) {
	token, err := p.tokens.ReadToken()
	if err != nil {
		return nil, err
	}
	p.values++
	if problem := documentBounds.exceededBy(p.tokens.StackDepth(), p.values); problem != "" {
		return nil, p.refuse("the document " + problem)
	}
	switch token.Kind() {
	case '{':
		return p.readObject()
	case '[':
		return p.readList()
	case '"':
		text := token.String()
		return text, p.refuse(textProblem(text))
	case '0':
		number := token.String()
		return json.Number(number), p.refuse(numberProblem(number))
	case 't', 'f':
		return token.Bool(), nil
	default:
		return nil, nil
	}
}

func (p *parser) readObject() (object, error) {
	members := object{}
	for p.tokens.PeekKind() != '}' {
		key, err := p.tokens.ReadToken()
		if err != nil {
			return nil, err
		}
		m := member{key: key.String()}
		if err := p.refuse(keyProblem(m.key)); err != nil {
			return nil, err
		}
		if m.value, err = p.readValue(); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	_, err := p.tokens.ReadToken()
	return members, err
}

func (p *parser) readList() ([]any, error) {
	items := []any{}
	for p.tokens.PeekKind() != ']' {
		item, err := p.readValue()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := p.tokens.ReadToken()
	return items, err
}

// refuse reports the problem at the field that was read last. It returns nil if there is no problem.
func (p *parser) refuse(problem string) error {
	if problem == "" {
		return nil
	}
	return field.Invalid(pathOf(p.tokens.StackPointer()), field.OmitValueType{}, problem)
}

// pathOf names only the outer fields, which is enough to find a value that is nested too deeply.
func pathOf(pointer jsontext.Pointer) (path *field.Path) {
	const shownLevels = 5
	levels := 0
	for key := range pointer.Tokens() {
		if levels++; levels <= shownLevels {
			path = path.Child(printable.String(key[:min(len(key), maxShownBytes)]))
		}
	}
	return path
}
