# For gpu_virtual_machine on KubeVirt. Bind these with RoleBindings, in the namespaces of the VMs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: terraform-gpu-kubevirt-plan
rules:
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines, virtualmachineinstances]
    verbs: [get, list]
  - apiGroups: [cdi.kubevirt.io]
    resources: [datavolumes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, services]
    verbs: [get, list]
  # What else uses a disk that would be deleted
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # Cloud-init and SSH keys
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list]
  # The instance type that a VM was made with
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get]
---
# Apply needs this role beside the one above.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: terraform-gpu-kubevirt-apply
rules:
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines]
    verbs: [watch, create, patch, delete]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [watch, delete]
  - apiGroups: [subresources.kubevirt.io]
    resources: [virtualmachines/restart]
    verbs: [update]
  - apiGroups: [cdi.kubevirt.io]
    resources: [datavolumes]
    verbs: [watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [watch, create, patch, delete]
  # To grow a disk, and to wait for one to be deleted
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [watch, patch]
  # To say why a VM does not start
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
