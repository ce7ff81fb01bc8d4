package provider

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

var (
	vmAndPool = []string{"gpu_virtual_machine", "gpu_node_pool"}
	nodeTypes = []string{"gpu_allocation", "gpu_partition", "gpu_host_device", "gpu_device_plugin"}

	// typesByFolder says whose attributes the code of each folder may name.
	typesByFolder = map[string][]string{
		"vm": {"gpu_virtual_machine"}, "pool": {"gpu_node_pool"}, "job": {"gpu_job"}, "node": nodeTypes,
		"lifecycle": vmAndPool, "tfvalue": vmAndPool, "tfschema": vmAndPool,
		"../workload": vmAndPool, "../platform": vmAndPool, "../platform/cozystack": vmAndPool,
		"../platform/kubevirt": {"gpu_virtual_machine"}, "../platform/gdc": {"gpu_virtual_machine"},
		"../platform/hypershift": {"gpu_node_pool"}, "../platform/clusterapi": {"gpu_node_pool"},
		"../nodeconfig": nodeTypes, "../nodeconfig/*": nodeTypes,
	}

	// notAttributes stand beside attributes in lists of changes and of a platform's settings.
	notAttributes = []string{"data_disks.storage", "next_start"}

	namesAll        = regexp.MustCompile(`^(Has|Among|Written|Given|Filled|Text|Number|Differs|UnknownAmong|ReplaceIfChanged|KnownAfterApply|PlanNull|PlanRecreate|RequireKnown|[eE]xclusive|mayChange)$`)
	namesFirst      = regexp.MustCompile(`^(Invalid|Compare)$`)
	listsAttributes = regexp.MustCompile(`(Attributes|Settings|ByDefault|WhenDeleted|^bootSources|^alternatives)$`)
)

// attributeArguments returns the parts of a call, declaration or field in which strings name attributes.
func attributeArguments(node ast.Node) []ast.Expr {
	switch node := node.(type) {
	case *ast.CallExpr:
		switch name := lastName(node.Fun); {
		case len(node.Args) == 0:
		case namesAll.MatchString(name):
			return node.Args
		case namesFirst.MatchString(name):
			return node.Args[:1]
		case name == "Conflict":
			return node.Args[1:]
		}
	case *ast.ValueSpec:
		if listsAttributes.MatchString(node.Names[0].Name) {
			return node.Values
		}
	case *ast.KeyValueExpr:
		if slices.Contains([]string{"KeptWhenDeleted", "Secrets"}, lastName(node.Key)) {
			return []ast.Expr{node.Value}
		}
	case *ast.FuncDecl:
		if node.Name.Name == "VMSettings" || node.Name.Name == "PoolSettings" {
			result, _ := node.Body.List[len(node.Body.List)-1].(*ast.ReturnStmt)
			return result.Results
		}
	}
	return nil
}

func lastName(expression ast.Expr) string {
	switch expression := expression.(type) {
	case *ast.Ident:
		return expression.Name
	case *ast.SelectorExpr:
		return expression.Sel.Name
	}
	return ""
}

// wholeStrings leaves out the strings that are only a part of a name.
func wholeStrings(expression ast.Expr) (literals []*ast.BasicLit) {
	ast.Inspect(expression, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.BinaryExpr:
			return false
		case *ast.CallExpr:
			return lastName(node.Fun) == "append" || lastName(node.Fun) == "Concat"
		case *ast.BasicLit:
			if node.Kind == token.STRING {
				literals = append(literals, node)
			}
		}
		return true
	})
	return literals
}

// attributeNames lists the dotted names of a resource type's attributes, at every level.
func attributeNames(schema *tfprotov6.Schema) (names []string) {
	for _, leaf := range leaves("", schema.ValueType()) {
		path, _, _ := strings.Cut(strings.NewReplacer("{}", "", "[]", "", "()", "").Replace(leaf), ":")
		steps := strings.Split(path, ".")[1:]
		for i := range steps {
			names = append(names, strings.Join(steps[:i+1], "."))
		}
	}
	return names
}

// A misspelt name compiles, and then reads as an attribute that is never set and never changes.
func TestEveryAttributeThatTheCodeNamesExists(t *testing.T) {
	schemas, err := providerserver.NewProtocol6(New("test")())().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for folder, typeNames := range typesByFolder {
		known := slices.Clone(notAttributes)
		for _, typeName := range typeNames {
			known = append(known, attributeNames(schemas.ResourceSchemas[typeName])...)
		}
		paths, _ := filepath.Glob(filepath.Join(folder, "*.go"))
		if len(paths) == 0 {
			t.Errorf("%s has no code", folder)
		}
		for _, path := range paths {
			if !strings.HasSuffix(path, "_test.go") {
				checked += checkAttributeNames(t, path, known)
			}
		}
	}
	t.Logf("%d names", checked)
	if checked < 500 {
		t.Errorf("only %d names were found, so the patterns of this test no longer match the code", checked)
	}
}

func checkAttributeNames(t *testing.T, path string, known []string) (checked int) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		for _, argument := range attributeArguments(node) {
			for _, literal := range wholeStrings(argument) {
				name, _ := strconv.Unquote(literal.Value)
				if !slices.Contains(known, strings.TrimSuffix(name, ".*")) {
					t.Errorf("%s: there is no attribute %q", files.Position(literal.Pos()), name)
				}
				checked++
			}
		}
	}
	return checked
}
