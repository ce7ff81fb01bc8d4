package manual_test

import (
	"fmt"
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
)

// Tests in many packages run the examples, so this one can only see that each is named by one of them.
// TestEveryExampleIsValid gives each to the CLI.
func TestEveryExampleIsNamedByATest(t *testing.T) {
	root := os.DirFS(acctest.Path(t, "."))
	var sources [][]string
	for _, file := range filesIn(t, root, "internal") {
		if strings.HasSuffix(file, "_test.go") {
			sources = append(sources, stringLiterals(t, root, file))
		}
	}
	var folders []string
	for _, file := range filesIn(t, root, "examples") {
		// A module's tests run with the module.
		folders = append(folders, strings.TrimSuffix(strings.TrimPrefix(path.Dir(file), "examples/"), "/tests"))
	}
	slices.Sort(folders)
	for _, folder := range slices.Compact(folders) {
		if !slices.ContainsFunc(sources, func(literals []string) bool { return names(literals, folder) }) {
			t.Errorf("no test runs examples/%s", folder)
		}
	}
}

// names accepts "a/b", "a/b/main.tf", or "a/" beside "b", each with or without "examples/".
func names(literals []string, folder string) bool {
	parent, base := path.Split(folder)
	return slices.ContainsFunc(literals, func(literal string) bool {
		literal = strings.TrimPrefix(literal, "examples/")
		return (parent != "" && literal == folder) || strings.HasPrefix(literal, folder+"/") ||
			(parent != "" && literal == parent && slices.Contains(literals, base))
	})
}

func filesIn(t *testing.T, root fs.FS, dir string) (files []string) {
	t.Helper()
	acctest.Must(t, fs.WalkDir(root, dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".terraform":
			return fs.SkipDir
		case !entry.IsDir():
			files = append(files, name)
		}
		return nil
	}))
	return files
}

func stringLiterals(t *testing.T, root fs.FS, file string) (literals []string) {
	t.Helper()
	source, err := fs.ReadFile(root, file)
	acctest.Must(t, err)
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile(file, -1, len(source)), source, nil, 0)
	for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
		if literal, err := strconv.Unquote(text); kind == token.STRING && err == nil {
			literals = append(literals, literal)
		}
	}
	return literals
}

func TestReadmeShowsTheDemosRefusal(t *testing.T) {
	env := acctest.On(t, cluster)
	refusal := env.Example(acctest.OpenTofu, "demo/fleet").Var("gpus", "{ train = 8 }").MustRefuse(tooLarge)
	quoted := regexp.MustCompile("(?s)Error: " + tooLarge + "\n(.*?)```").FindStringSubmatch(exampleFile(t, "../README.md"))
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	if quoted == nil || !strings.HasPrefix(words(refusal.Detail), words(quoted[1])) {
		t.Errorf("the README should quote the start of this:\n%s", refusal.Detail)
	}

	w := env.Example(acctest.OpenTofu, "demo/inventory")
	w.MustApply()
	if table := w.Output("inventory").String(); !strings.Contains(table, "research/llm 4") {
		t.Errorf("the inventory is:\n%s", table)
	}
}

// Validation does not look into import blocks, so they are planned. Here nothing
// exists, so an ID that is well formed gets as far as finding that out.
func TestImportExamples(t *testing.T) {
	resources, err := os.ReadDir(acctest.Path(t, "examples/resources"))
	acctest.Must(t, err)
	env := acctest.On(t, cluster)
	for _, file := range []string{"import-by-string-id.tf", "import-by-identity.tf"} {
		w := env.Workspace(acctest.Terraform, "")
		for _, resource := range resources {
			w.Write(resource.Name()+".tf", exampleFile(t, path.Join("resources", resource.Name(), file)))
		}
		result := w.Plan("-generate-config-out=generated.tf")
		for _, resource := range resources {
			switch resource.Name() {
			case "gpu_allocation":
				result.MustFail("Cannot read gpu_allocation n1", "no node n1")
			case "gpu_partition":
				result.MustFail("Cannot read gpu_partition n2,n3", "no ClusterPolicy")
			default:
				result.MustFail("non-existent remote object", resource.Name()+".")
			}
		}
	}
}

func TestImportCommandsAgreeWithImportBlocks(t *testing.T) {
	resources, err := os.ReadDir(acctest.Path(t, "examples/resources"))
	acctest.Must(t, err)
	for _, resource := range resources {
		block := exampleFile(t, path.Join("resources", resource.Name(), "import-by-string-id.tf"))
		command := exampleFile(t, path.Join("resources", resource.Name(), "import.sh"))
		parts := regexp.MustCompile(`to += (\S+)\s+id += "(.*)"`).FindStringSubmatch(block)
		if parts == nil || !strings.Contains(command, "terraform import "+parts[1]+" "+parts[2]+"\n") {
			t.Errorf("this command and this block differ:\n%s\n%s", command, block)
			continue
		}
		kind, label, _ := strings.Cut(parts[1], ".")
		configuration := exampleFile(t, path.Join("resources", resource.Name(), "resource.tf"))
		if !strings.Contains(configuration, fmt.Sprintf("resource %q %q", kind, label)) {
			t.Errorf("%s is imported, but the resource.tf beside it has no such resource", parts[1])
		}
	}
}

func TestLinksLeadToPagesAndTheReadmeListsEveryGuide(t *testing.T) {
	root := os.DirFS(acctest.Path(t, "."))
	readme := exampleFile(t, "../README.md")
	for _, page := range append(filesIn(t, root, "docs"), "README.md") {
		if strings.HasPrefix(page, "docs/guides/") && !strings.Contains(readme, "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[#)]`).FindAllStringSubmatch(exampleFile(t, "../"+page), -1) {
			if _, err := fs.Stat(root, path.Join(path.Dir(page), link[1])); err != nil {
				t.Errorf("%s links to %s: %v", page, link[1], err)
			}
		}
	}
}
