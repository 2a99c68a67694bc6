package parameters_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/test/apitest"
)

func TestASchemaLoadsNoOtherDocument(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	apitest.Check(t, os.WriteFile(file, []byte("{}"), 0o600))
	if _, err := parameters.Compile(apitest.JSON(`{"$ref":"file://` + file + `"}`)); err == nil {
		t.Error("the schema compiled")
	}
}

func TestARefusalIsShortPrintableAndStable(t *testing.T) {
	schema, err := parameters.Compile(nil)
	apitest.Check(t, err)
	apitest.Check(t, schema.Check(nil))

	asked := apitest.JSON(`{"\u001b[2J\n":1,"b":2,"c":3,"` + strings.Repeat("é", 5000) + `":4}`)
	first := schema.Check(asked).Error()
	if len(first) > 400 || strings.ContainsFunc(first, unicode.IsControl) || !strings.Contains(first, "'b', 'c'") {
		t.Errorf("got %q", first)
	}
	for range 20 {
		if again := schema.Check(asked).Error(); again != first {
			t.Fatalf("got %q, then %q", first, again)
		}
	}
}
