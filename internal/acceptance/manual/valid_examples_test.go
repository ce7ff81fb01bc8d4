package manual_test

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
)

// TestEveryExampleIsValid finds the examples itself, so a new one is checked without being listed anywhere.
// Terraform validates each configuration against the provider, and the API server each manifest.
func TestEveryExampleIsValid(t *testing.T) {
	t.Parallel()
	configurations := map[string][]string{}
	for _, file := range filesIn(t, os.DirFS(acctest.Path(t, "examples")), ".") {
		folder, name := path.Dir(file), path.Base(file)
		switch {
		case strings.HasSuffix(name, ".tf"), strings.HasSuffix(name, ".tfquery.hcl"):
			configurations[folder] = append(configurations[folder], name)
		case strings.HasSuffix(name, ".yaml"):
			t.Run(file, func(t *testing.T) { validateManifest(t, file) })
		case strings.HasSuffix(name, ".tftest.hcl"):
			// Terraform validates a module's tests with the module.
		case name == "import.sh":
			// TestImportCommandsAgreeWithImportBlocks holds it to the block beside it.
		case strings.HasPrefix(name, "."), strings.Contains(name, ".tfstate"):
			// Trying an example in place leaves these behind.
		default:
			t.Errorf("nothing validates examples/%s", file)
		}
	}
	if len(configurations) == 0 {
		t.Fatal("no configuration was found")
	}
	for _, folder := range slices.Sorted(maps.Keys(configurations)) {
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			validateConfiguration(t, folder, configurations[folder])
		})
	}
}

func validateConfiguration(t *testing.T, folder string, files []string) {
	w := acctest.On(t, cluster).Example(acctest.Terraform, folder)
	// A query needs a configuration beside it.
	if slices.Contains(files, "list-resource.tfquery.hcl") {
		w.Config(`provider "gpu" {}`)
	}
	// The two import examples name the same address, so one must go. TestImportExamples plans both.
	if slices.Contains(files, "import-by-identity.tf") {
		w.Write("import-by-string-id.tf", "")
	}
	w.Run("validate", "-no-color", "-query").MustSucceed()
}

func validateManifest(t *testing.T, file string) {
	objects, err := sandbox.ParseYAML(exampleFile(t, file))
	acctest.Must(t, err)
	if len(objects) == 0 {
		t.Fatal("the manifest has no objects")
	}
	for _, object := range objects {
		if object.GetNamespace() == "" {
			object.SetNamespace("ml")
		}
		// Another test may have made the object. The API server validates it before it finds that out.
		err := cluster.Client.Create(t.Context(), object, client.DryRunAll, client.FieldValidation("Strict"))
		acctest.Must(t, client.IgnoreAlreadyExists(err))
	}
}
