# For gpu_node_pool on HyperShift. Bind these with RoleBindings, in the namespaces of the HostedClusters.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: terraform-gpu-hypershift-plan
rules:
  - apiGroups: [hypershift.openshift.io]
    resources: [nodepools]
    verbs: [get, list]
  - apiGroups: [hypershift.openshift.io]
    resources: [hostedclusters]
    verbs: [get]
  # Those that config and tuning_config name
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
---
# Apply needs this role beside the one above.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: terraform-gpu-hypershift-apply
rules:
  - apiGroups: [hypershift.openshift.io]
    resources: [nodepools]
    verbs: [watch, create, patch, delete]
