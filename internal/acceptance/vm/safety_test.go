package vm

import (
	"archive/zip"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	kubevirtv1 "kubevirt.io/api/core/v1"
	cdiv1 "kubevirt.io/containerized-data-importer-api/pkg/apis/core/v1beta1"

	"github.com/gpuplan/terraform-provider-gpu/internal/acctest"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox"
	"github.com/gpuplan/terraform-provider-gpu/internal/sandbox/kubevirtsim"
)

const foreignVM = `{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: vm},
  spec: {runStrategy: Halted, template: {spec: {domain: {devices: {}, memory: {guest: 1Gi}}}}}}`

func TestWaitsNameTheCause(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		body    string
		arrange func(*acctest.Env)
		// meanwhile runs beside the apply.
		meanwhile func(*acctest.Env)
		want      []string
		warning   string
	}{
		"no node": {
			body: "gpus = { (local.gpu) = 9 }\ncapacity_check = \"off\"",
			want: []string{"the scheduler finds no node", "Insufficient nvidia.com/", "stays queued"},
		},
		"failing import": {
			arrange: func(env *acctest.Env) {
				kubevirt.OnImport(func(dv *cdiv1.DataVolume, outcome *kubevirtsim.Import) {
					if dv.Namespace == env.Namespace {
						outcome.Failure = "manifest unknown"
					}
				})
			},
			want: []string{"Gave up", "manifest unknown"},
		},
		"missing disk":        {body: `boot_disk = { pvc = "absent" }`, want: []string{"Gave up", "absent"}, warning: "Disk not found"},
		"missing data source": {body: `boot_disk = { data_source = "absent" }`, want: []string{"Gave up", "absent"}, warning: "Data source not found"},
		"volume that does not attach": {
			arrange: func(env *acctest.Env) {
				env.Cluster.OnPod(func(pod *corev1.Pod, behavior *sandbox.PodBehavior) {
					if pod.Namespace == env.Namespace {
						behavior.Waiting = "ContainerCreating"
					}
				})
			},
			meanwhile: func(env *acctest.Env) {
				var pods corev1.PodList
				env.Await("the pod", func() bool { env.List(&pods); return len(pods.Items) > 0 })
				env.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: attach}, type: Warning, reason: FailedAttachVolume,
  message: Multi-Attach error, involvedObject: {kind: Pod, namespace: %s, uid: %s}}`, env.Namespace, pods.Items[0].UID))
			},
			body: `boot_disk = { image = "docker://example.com/os:1", ephemeral = true }`,
			want: []string{"timed out", "Multi-Attach error"},
		},
		"slow import": {
			arrange: func(env *acctest.Env) { kubevirt.HoldImport(env.Namespace, "vm") },
			want:    []string{"timed out after 6s (timeouts.create)", "ImportInProgress", "%"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := newEnv(t)
			if test.arrange != nil {
				test.arrange(env)
			}
			w := env.Workspace(acctest.Terraform, config(test.body+"\ntimeouts = { create = \"6s\" }"))
			apply := w.StartApply()
			if test.meanwhile != nil {
				test.meanwhile(env)
			}
			result := apply.Wait()
			result.MustFail(test.want...)
			result.MustWarn("tainted", "untaint")
			if test.warning != "" {
				result.MustWarn(test.warning)
			}
			w.Attr(address, "uid").Is(string(storedVM(env, "vm").UID))
			// A plain destroy first plans the tainted VM's replacement, which is refused while anything is missing.
			w.MustDestroy("-refresh=false")
			same(t, "VM exists", env.Exists("vm", &kubevirtv1.VirtualMachine{}), false)
		})
	}
}

func TestFixingAnUnschedulableVMNeedsNoPolicy(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config("gpus = { (local.gpu) = 10 }\ncapacity_check = \"off\"\nwait = false"))
	w.MustApply()
	env.Await("the VM to be stuck", func() bool {
		return storedVM(env, "vm").Status.PrintableStatus == kubevirtv1.VirtualMachineStatusUnschedulable
	})
	w.Replace("= 10", "= 9").MustApply()
	env.Await("the VM to be stuck again", func() bool {
		status := storedVM(env, "vm").Status
		return status.PrintableStatus == kubevirtv1.VirtualMachineStatusUnschedulable && status.StartFailure != nil && heldGPUs(env) == 9
	})
	w.Config(config("gpus = { (local.gpu) = 8 }")).MustApply().MustDo(updates())
	w.Attr(address, "status").Is("Running")
}

func TestOthersObjectsAreNeverAdopted(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	env.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: vm-cloud-init}, stringData: {userdata: theirs}}`)
	env.Apply(`{apiVersion: v1, kind: Service, metadata: {name: vm-external}, spec: {ports: [{port: 80}]}}`)
	env.Apply(existingClaim("vm-data"))
	w := env.Workspace(acctest.Terraform, config("cloud_init = \"ours\"\nexternal = { ports = [22] }\ndata_disks = { data = { size = \"1Gi\" } }"))
	result := w.Apply()
	for _, object := range []string{"Secret", "Service", "PersistentVolumeClaim"} {
		result.MustFail(object+" "+env.Namespace+"/vm-", "left alone", "import")
	}
	same(t, "VM exists", env.Exists("vm", &kubevirtv1.VirtualMachine{}), false)
	same(t, "their Secret", secret(env, "vm-cloud-init")["userdata"], "theirs")

	// With our owner and the VM's name, they are reused.
	const ours = `{"metadata":{"labels":{"gpuplan.io/vm":"vm","gpuplan.io/owner":"OWNER"}}}`
	env.Patch("vm-cloud-init", &corev1.Secret{}, strings.Replace(ours, "OWNER", env.Owner, 1))
	env.Patch("vm-external", &corev1.Service{}, strings.Replace(ours, "OWNER", env.Owner, 1))
	w.Replace("{ data =", "{ other =").MustApply()
	same(t, "Secret", secret(env, "vm-cloud-init")["userdata"], "ours")

	// A second state meets the VM itself.
	second := env.Workspace(acctest.Terraform, config(`cloud_init = "second"`))
	second.Apply().MustFail("already exists", "terraform import", env.Namespace+"/vm")
	same(t, "Secret", secret(env, "vm-cloud-init")["userdata"], "ours")
}

func TestAnotherVMOfTheSameNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config("running = false"))
	w.MustApply()
	env.Delete("vm", &kubevirtv1.VirtualMachine{})
	w.MustPlan().MustDo(map[string]string{address: "create"})

	env.Apply(foreignVM)
	w.MustPlan().MustWarn("replaced outside Terraform")
	w.Config(config("running = false\ncpu = 3")).Apply("-refresh=false").MustFail("another was made under its name")
	w.MustDestroy("-refresh=false")
	same(t, "their VM's generation", storedVM(env, "vm").Generation, 1)
}

func TestOnlyA404DropsAVMFromState(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.Terraform, config("running = false"))
	w.MustApply()
	uid := string(storedVM(env, "vm").UID)

	w.As(env.User("blind", sandbox.Grant{Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}}}}))
	w.Apply("-refresh-only").MustFail("Cannot read", "forbidden")
	w.Attr(address, "uid").Is(uid)

	w.Env["KUBE_CONFIG_PATH"] = acctest.Private(t).Cluster.Kubeconfig
	w.Apply("-refresh-only").MustFail("Cannot read", "does not serve /apis/kubevirt.io")
	w.Attr(address, "uid").Is(uid)
}

func TestDeletionProtection(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	w := env.Workspace(acctest.OpenTofu, config("running = false\ndeletion_protection = true"))
	w.MustApply()
	w.Destroy().MustFail("protected from deletion")
	w.Apply("-replace=" + address).MustFail("protected from deletion")
	w.Config(config("running = false\nname = \"other\"")).MustRefuse("protected from deletion")
	storedVM(env, "vm")
	w.Config(config("running = false")).MustApply()
	w.MustDestroy()
}

func TestWriteOnlyCloudInitStaysSecret(t *testing.T) {
	acctest.EachCLI(t, func(t *testing.T, cli acctest.CLI) {
		const password = "hunter2-d41d8cd9"
		env := newEnv(t)
		w := env.Workspace(cli, "variable \"init\" {\nephemeral = true\ntype = string\n}\n"+config("cloud_init_wo = var.init\ncloud_init_wo_version = 1"))
		w.Var("init", "#cloud-config\npassword: "+password)
		w.Env["TF_LOG"], w.Env["TF_LOG_PATH"] = "trace", "trace.log"
		w.MustPlan()
		planned := unzip(t, filepath.Join(w.Dir, acctest.PlanFile))
		w.MustApply()
		w.MustPlanEmpty()
		same(t, "Secret", secret(env, "vm-cloud-init")["userdata"], "#cloud-config\npassword: "+password)
		w.Run("state", "rm", address).MustSucceed()
		w.Import(address, env.Namespace+"/vm").MustSucceed()

		trace := w.Read("trace.log")
		for _, logged := range []string{"Kubernetes request", "Waiting for " + env.Namespace + "/vm to run"} {
			if !strings.Contains(trace, logged) {
				t.Fatalf("the trace lacks %q", logged)
			}
		}
		for where, text := range map[string]string{"plan": planned, "state": w.Read("terraform.tfstate") + w.Read("terraform.tfstate.backup"), "trace": trace} {
			if strings.Contains(text, password) {
				t.Errorf("the %s holds the secret", where)
			}
		}

		delete(w.Env, "TF_LOG")
		w.MustApply()
		w.Var("init", "second").MustPlanEmpty()
		w.Replace("version = 1", "version = 2").MustApply()
		same(t, "Secret", secret(env, "vm-cloud-init")["userdata"], "second")

		env.Patch("vm-cloud-init", &corev1.Secret{}, `{"metadata":{"annotations":null}}`)
		for range 2 {
			w.MustApply("-refresh-only")
		}
		w.Attr(address, "cloud_init").Is("null")

		env.Delete("vm-cloud-init", &corev1.Secret{})
		w.MustApply().MustDo(updates())
		w.Config("variable \"init\" {}\n" + config("")).MustApply()
		w.MustPlanEmpty()
		same(t, "Secret", secret(env, "vm-cloud-init")["userdata"], "#cloud-config\n# no user data\n")
	})
}

func unzip(t *testing.T, path string) string {
	t.Helper()
	archive, err := zip.OpenReader(path)
	acctest.Must(t, err)
	defer archive.Close()
	var all strings.Builder
	for _, file := range archive.File {
		content, err := file.Open()
		acctest.Must(t, err)
		_, err = io.Copy(&all, content)
		acctest.Must(t, err)
	}
	return all.String()
}
