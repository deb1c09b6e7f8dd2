package e2e

import (
	"flag"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

var releaseCheckout = flag.String("release-checkout", "", "rewrite the lists of released names from the checkout of commit 609b816 in this `directory`")

// The config and output packages test that the schemas match what errand reads and writes.
func TestReleasedSettingsAndOutputFieldsExist(t *testing.T) {
	assertReleasedNamesExist(t, "schema-fields.txt", listSchemaFields)
}

func TestReleasedGoNamesExist(t *testing.T) {
	assertReleasedNamesExist(t, "go-names.txt", listGoNames)
}

// assertReleasedNamesExist asserts that listNames returns, for this repository, every name in file.
func assertReleasedNamesExist(t *testing.T, file string, listNames func(f *fixture, root string) []string) {
	t.Parallel()
	f := &fixture{t: t, fatalf: t.Fatalf}
	if *releaseCheckout != "" {
		names := slices.Compact(slices.Sorted(slices.Values(listNames(f, *releaseCheckout))))
		f.requireNoError(os.WriteFile(releaseDir+file, []byte(strings.Join(names, "\n")+"\n"), 0o644))
	}
	releasedNames, err := os.ReadFile(releaseDir + file)
	f.requireNoError(err)
	actual := listNames(f, repositoryRoot)
	for expected := range strings.SplitSeq(strings.TrimSpace(string(releasedNames)), "\n") {
		if !slices.Contains(actual, expected) {
			t.Errorf("expected %q, which commit 609b816 has, but it is missing", expected)
		}
	}
}

// listSchemaFields returns the path of every property in the published JSON Schemas, with its types and enumerated values.
func listSchemaFields(f *fixture, root string) []string {
	var fields []string
	for _, name := range []string{"settings", "policy", "v1/result", "v1/fatal", "v1/events", "v1/stream-json"} {
		data, err := os.ReadFile(filepath.Join(root, "schema", name+".schema.json"))
		f.requireNoError(err)
		fields = appendSchemaFields(fields, name, gjson.ParseBytes(data))
	}
	return fields
}

func appendSchemaFields(fields []string, prefix string, schema gjson.Result) []string {
	if !schema.IsObject() {
		return fields
	}
	// Each message type of a union has its own fields.
	for _, discriminator := range []string{"type", "subtype"} {
		if value := schema.Get("properties." + discriminator + ".const"); value.Exists() {
			prefix += "(" + value.String() + ")"
		}
	}
	fields = append(fields, prefix)
	for _, jsonType := range schema.Get("type").Array() {
		fields = append(fields, prefix+": "+jsonType.String())
	}
	for _, value := range schema.Get("enum").Array() {
		fields = append(fields, prefix+" = "+value.Raw)
	}
	for name, property := range schema.Get("properties").Map() {
		fields = appendSchemaFields(fields, prefix+"."+name, property)
	}
	for _, variant := range slices.Concat(schema.Get("oneOf").Array(), schema.Get("anyOf").Array()) {
		fields = appendSchemaFields(fields, prefix, variant)
	}
	fields = appendSchemaFields(fields, prefix+"[]", schema.Get("items"))
	fields = appendSchemaFields(fields, prefix+".<key>", schema.Get("propertyNames"))
	return appendSchemaFields(fields, prefix+".*", schema.Get("additionalProperties"))
}

// documentedGoNames lists, by package, the names outside the root package that docs/go-sdk.md and doc.go show.
var documentedGoNames = map[string][]string{
	"agent":       {"Failure", "Reason"},
	"llm":         {"Model"},
	"llm/llmtest": {"Call", "NewProvider", "Provider", "Say"},
	"permission":  {"Mode", "Sandboxed"},
	"tool":        {"Call", "Def", "New", "Result", "Tool"},
}

// listGoNames returns the exported names of the root package and documentedGoNames, with their fields and methods.
func listGoNames(f *fixture, root string) []string {
	const module = "github.com/errand/errand"
	listCmd := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}", ".", "./llm/llmtest")
	listCmd.Dir = root
	listCmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	listCmd.Stderr = f.t.Output()
	exportFiles, err := listCmd.Output()
	f.requireNoError(err)
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(importPath string) (io.ReadCloser, error) {
		return os.Open(lookupEnv(strings.Split(string(exportFiles), "\n"), importPath))
	})

	var names []string
	for _, dir := range []string{".", "agent", "llm", "llm/llmtest", "permission", "tool"} {
		pkg, err := packages.Import(path.Join(module, dir))
		f.requireNoError(err)
		for _, name := range pkg.Scope().Names() {
			if !token.IsExported(name) || dir != "." && !slices.Contains(documentedGoNames[dir], name) {
				continue
			}
			names = append(names, pkg.Name()+"."+name)
			if typeName, ok := pkg.Scope().Lookup(name).(*types.TypeName); ok {
				for _, member := range listExportedMembers(typeName.Type()) {
					names = append(names, pkg.Name()+"."+name+"."+member)
				}
			}
		}
	}
	return names
}

// listExportedMembers returns the exported fields and methods of typ, including promoted ones.
func listExportedMembers(typ types.Type) []string {
	var members []string
	if structType, ok := typ.Underlying().(*types.Struct); ok {
		for field := range structType.Fields() {
			members = append(members, field.Name())
			if field.Embedded() {
				members = append(members, listExportedMembers(field.Type())...)
			}
		}
	}
	if !types.IsInterface(typ) {
		typ = types.NewPointer(typ)
	}
	for method := range types.NewMethodSet(typ).Methods() {
		members = append(members, method.Obj().Name())
	}
	return slices.DeleteFunc(members, func(name string) bool { return !token.IsExported(name) })
}
