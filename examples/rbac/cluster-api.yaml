# For gpu_node_pool on Cluster API. Bind these with RoleBindings, in the namespaces of the Clusters.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: terraform-gpu-cluster-api-plan
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments]
    verbs: [get, list]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [kubevirtmachinetemplates, openstackmachinetemplates]
    verbs: [get, list]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [kubevirtclusters]
    verbs: [get]
  # The one that bootstrap_template names. Add any other kind that you use.
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigtemplates]
    verbs: [list]
---
# Apply needs this role beside the one above.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: terraform-gpu-cluster-api-apply
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments]
    verbs: [watch, create, patch, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinesets]
    verbs: [list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [kubevirtmachinetemplates, openstackmachinetemplates]
    verbs: [create, patch, delete]
