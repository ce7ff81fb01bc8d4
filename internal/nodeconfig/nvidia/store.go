package nvidia

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuplan/terraform-provider-gpu/internal/catalog"
	"github.com/gpuplan/terraform-provider-gpu/internal/kube"
	"github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig"
	"github.com/gpuplan/terraform-provider-gpu/internal/workload"
)

// Annotations of the ConfigMaps. They are a stored format.
const (
	// originAnnotation marks a ConfigMap that this provider made.
	originAnnotation = workload.Domain + "origin"
	// userAnnotation, with a partition's digest after it, names the entry that it needs even while it has no node.
	// A space and the partition's token follow the name.
	userAnnotation = workload.Domain + "partition-"
	// nodesOnly, and a digest, follow the partition's digest for an entry that it needs only until its nodes name it.
	nodesOnly = "."
)

// storeUser is the two parts of a userAnnotation that tell the partition.
type storeUser struct{ id, token string }

const stockMIGConfigMap = "default-mig-parted-config"

// store is the one ConfigMap from which a daemon reads its named configurations. We add to the
// one that the ClusterPolicy names. If it names none we make one, and withdraw it after its last use.
type store struct {
	own       string
	setting   string
	label     string
	reference func(*clusterPolicy) *configReference
	// seed returns the data that keeps every node working as it does without a ConfigMap.
	seed   func(context.Context, *Operator, *clusterPolicy, map[string]*corev1.Node) (map[string]string, error)
	names  func(data map[string]string) []string
	remove func(data map[string]string, name string) error
	// stock reports whether the daemon knows a name without any ConfigMap.
	stock func(name string) bool
}

var migStore = store{
	own: "gpuplan-mig-config", setting: "migManager.config.name", label: migLabel,
	reference: func(p *clusterPolicy) *configReference { return &p.Spec.MIGManager.Config },
	seed:      seedMIG,
	stock:     isBuiltIn,
	names: func(data map[string]string) []string {
		file, _ := parseMIGFile(data[migFileKey]) // readSettings reports a mangled file
		return slices.Sorted(maps.Keys(file))
	},
	remove: func(data map[string]string, name string) (err error) {
		data[migFileKey], err = removeMIGName(data[migFileKey], name)
		return err
	},
}

var pluginStore = store{
	own: "gpuplan-device-plugin-config", setting: "devicePlugin.config.name", label: sharingLabel,
	reference: func(p *clusterPolicy) *configReference { return &p.Spec.DevicePlugin.Config },
	seed:      seedPlugin,
	stock:     func(string) bool { return false },
	names:     func(data map[string]string) []string { return slices.Sorted(maps.Keys(data)) },
	remove: func(data map[string]string, name string) error {
		delete(data, name)
		return nil
	},
}

// inForce names the ConfigMap, or is empty if there is none that may be edited.
func (st store) inForce(p *clusterPolicy) string {
	if name := st.reference(p).Name; name != stockMIGConfigMap {
		return name
	}
	return ""
}

// seedMIG copies the built-in names, which a ConfigMap replaces on every node.
func seedMIG(ctx context.Context, o *Operator, p *clusterPolicy, nodes map[string]*corev1.Node) (map[string]string, error) {
	stock, found, err := o.configMaps.Find(ctx, p.Status.Namespace, stockMIGConfigMap)
	if err != nil {
		return nil, err
	}
	data := map[string]string{migFileKey: "version: v1\n" + migSection + ": {}\n"}
	if found {
		data[migFileKey] = stock.Data[migFileKey]
	}
	if err := defineMIG(data, allDisabled, nil, catalog.Model{}); err != nil {
		return nil, err
	}
	// The stock file has gaps, which newer managers fill from the hardware.
	seen := map[[2]string]bool{}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		h := hostOf(nodes[name])
		if use := [2]string{h.Labels[migLabel], h.Product}; !seen[use] && isBuiltIn(use[0]) {
			seen[use] = true
			if err := o.copyGenerated(ctx, p, h, data); err != nil {
				return nil, err
			}
		}
	}
	return data, nil
}

// copyGenerated adds the meaning of a node's label, as its manager has published it or else as the catalogue has it.
func (o *Operator) copyGenerated(ctx context.Context, p *clusterPolicy, h *host, data map[string]string) error {
	name := h.Labels[migLabel]
	layout, known := builtIn(name, h.model.MIG)
	generated, found, err := o.configMaps.Find(ctx, p.Status.Namespace, h.Name+"-mig-config")
	if found {
		file, _ := parseMIGFile(generated.Data[migFileKey]) // the catalogue stands in for a mangled one
		if published, ok := file.layout(name, h.model); ok {
			layout, known = published, true
		}
	}
	if err != nil || !known {
		return err
	}
	return defineMIG(data, name, layout, h.model)
}

// defineMIG gives a name a meaning on a model, or with the zero model on all, unless it has one.
func defineMIG(data map[string]string, name string, layout MIG, model catalog.Model) error {
	file, err := parseMIGFile(data[migFileKey])
	if err != nil || file.covers(name, model) {
		return err
	}
	data[migFileKey], err = addMIGEntry(data[migFileKey], name, newMIGEntry(layout, model))
	return err
}

// seedPlugin defines the keys that have been named to no effect so far. A missing key would stop a node's plugin.
func seedPlugin(_ context.Context, _ *Operator, p *clusterPolicy, nodes map[string]*corev1.Node) (map[string]string, error) {
	text, err := pluginText(Layout{}, "")
	data := map[string]string{p.Spec.DevicePlugin.Config.Default: text}
	for _, node := range nodes {
		data[node.Labels[sharingLabel]] = text
	}
	maps.DeleteFunc(data, func(key, _ string) bool { return key == "" || strings.HasPrefix(key, entryPrefix) })
	return data, err
}

// define has add put an entry into the store for a partition. It reports whether running daemons have yet to see it.
func (o *Operator) define(
	ctx context.Context, st store, user storeUser, name string, add func(data map[string]string) error,
) (changed bool, err error) {
	o.editing.Lock()
	defer o.editing.Unlock()
	p, err := o.managingPolicy(ctx)
	ours := strings.HasPrefix(name, entryPrefix)
	if err != nil || !ours && st.inForce(p) == "" {
		return false, err
	}
	target := cmp.Or(st.inForce(p), st.own)
	if target == st.own {
		if err := o.createStore(ctx, st, p); err != nil {
			return false, fmt.Errorf("creating ConfigMap %s/%s: %w", p.Status.Namespace, target, err)
		}
	}
	_, err = o.configMaps.Edit(ctx, p.Status.Namespace, target, func(configMap *corev1.ConfigMap) error {
		if ours {
			metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, userAnnotation+user.id, name+" "+user.token)
		}
		before := configMap.Data
		configMap.Data = map[string]string{}
		maps.Copy(configMap.Data, before)
		err := add(configMap.Data)
		changed = !maps.Equal(before, configMap.Data)
		return errors.Join(err, recordOwnEdit(configMap, before))
	})
	if err != nil {
		return false, fmt.Errorf("adding %s to ConfigMap %s/%s: %w", name, p.Status.Namespace, target, err)
	}
	if st.inForce(p) == "" {
		err = o.point(ctx, st, p, st.own)
	}
	return changed, err
}

func (o *Operator) createStore(ctx context.Context, st store, p *clusterPolicy) error {
	if _, found, err := o.configMaps.Find(ctx, p.Status.Namespace, st.own); found || err != nil {
		return err
	}
	nodes, err := o.cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: p.Status.Namespace, Name: st.own}}
	if configMap.Data, err = st.seed(ctx, o, p, nodes); err != nil {
		return err
	}
	was := origin{Seeded: map[string]string{}, Layouts: layoutDigests(configMap.Data)}
	for _, name := range st.names(configMap.Data) {
		was.Seeded[name] = digest(configMap.Data[name])
	}
	if st.inForce(p) == "" {
		was.Reference = st.reference(p).Name
	}
	if err := nodeconfig.WriteAnnotation(&configMap.ObjectMeta, originAnnotation, was); err != nil {
		return err
	}
	_, err = o.configMaps.Create(ctx, configMap)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// point changes the ConfigMap that the policy names, unless someone else has meanwhile.
func (o *Operator) point(ctx context.Context, st store, seen *clusterPolicy, name string) error {
	_, err := o.policies.Edit(ctx, "", seen.Name, func(p *clusterPolicy) error {
		if live := st.reference(p).Name; live != name && live != st.reference(seen).Name {
			return fmt.Errorf("someone else has just set it to %q", live)
		}
		st.reference(p).Name = name
		return nil
	})
	if err != nil {
		return fmt.Errorf("setting %s in ClusterPolicy %s: %w", st.setting, seen.Name, err)
	}
	return nil
}

// prune ends the use of the store by the partitions that are done, and removes our entries that neither a partition nor a node needs.
func (o *Operator) prune(ctx context.Context, st store, isDone func(id, token string) bool) error {
	o.editing.Lock()
	defer o.editing.Unlock()
	p, err := o.policy(ctx)
	if p == nil {
		return err
	}
	// Ours may be left although the policy has been reset.
	target := cmp.Or(st.inForce(p), st.own)
	if _, found, err := o.configMaps.Find(ctx, p.Status.Namespace, target); !found {
		return err
	}
	nodes, err := o.cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	var withdraw *origin
	configMap, err := o.configMaps.Edit(ctx, p.Status.Namespace, target, func(configMap *corev1.ConfigMap) error {
		maps.DeleteFunc(configMap.Annotations, func(key, value string) bool {
			id, isUser := strings.CutPrefix(key, userAnnotation)
			_, token, _ := strings.Cut(value, " ")
			return isUser && isDone(id, token)
		})
		unused := st.unused(p, configMap, nodes)
		was, made := nodeconfig.ReadAnnotation[origin](configMap, originAnnotation)
		needed := func(name string) bool {
			return !slices.Contains(unused, name) && was.Seeded[name] != digest(configMap.Data[name]) && !st.stock(name)
		}
		// The entries stay until the daemons have let go: an empty ConfigMap stops the plugin.
		withdraw = nil
		if made && !was.editedMIG(configMap.Data) && !slices.ContainsFunc(st.names(configMap.Data), needed) {
			withdraw = &was
			return nil
		}
		for _, name := range unused {
			if err := st.remove(configMap.Data, name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && !kube.IsGone(err) {
		return fmt.Errorf("tidying ConfigMap %s/%s: %w", p.Status.Namespace, target, err)
	}
	if withdraw == nil {
		return nil
	}
	if err := o.point(ctx, st, p, withdraw.Reference); err != nil {
		return err
	}
	_, err = o.configMaps.Delete(ctx, configMap.Namespace, configMap.Name, configMap.UID)
	return err
}

func (st store) unused(p *clusterPolicy, configMap *corev1.ConfigMap, nodes map[string]*corev1.Node) []string {
	used := map[string]bool{st.reference(p).Default: true}
	for key, value := range configMap.Annotations {
		name, _, _ := strings.Cut(value, " ")
		used[name] = used[name] || strings.HasPrefix(key, userAnnotation)
	}
	for _, node := range nodes {
		used[node.Labels[st.label]] = true
	}
	return slices.DeleteFunc(st.names(configMap.Data), func(name string) bool { return used[name] || !strings.HasPrefix(name, entryPrefix) })
}
