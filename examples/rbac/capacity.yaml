# For the capacity check and the data sources. Bind these with ClusterRoleBindings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: terraform-gpu-capacity-plan
rules:
  # What the nodes offer, and what is taken
  - apiGroups: [""]
    resources: [nodes, pods, resourcequotas]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims]
    verbs: [list]
  # The default class, where a quota is scoped by priority
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  # The permitted devices, and the VMs that wait for a node
  - apiGroups: [kubevirt.io]
    resources: [kubevirts, virtualmachines]
    verbs: [list]
  - apiGroups: [instancetype.kubevirt.io]
    resources: [virtualmachineclusterinstancetypes, virtualmachineclusterpreferences, virtualmachineinstancetypes, virtualmachinepreferences]
    verbs: [get, list]
  # Whose the VMs are. A rule for an API that the cluster lacks does nothing.
  - apiGroups: [hypershift.openshift.io]
    resources: [nodepools]
    verbs: [list]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machines]
    verbs: [list]
  - apiGroups: [apps.cozystack.io]
    resources: [vminstances, virtualmachines, kuberneteses, kubernetesnodeses]
    verbs: [list]
  - apiGroups: [vm.cluster.gke.io]
    resources: [virtualmachines]
    verbs: [list]
  - apiGroups: [vm.cluster.gke.io]
    resources: [virtualmachinetypes]
    verbs: [get, list]
  # Disks that tie work to a node, or cannot grow
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  # What a replacement names, and may find in another namespace
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
  - apiGroups: [cdi.kubevirt.io]
    resources: [datasources]
    verbs: [list]
  - apiGroups: [k8s.cni.cncf.io]
    resources: [network-attachment-definitions]
    verbs: [list]
  # What a job's runtime adds to its pods
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list]
---
# Apply needs this role beside the one above.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: terraform-gpu-capacity-apply
rules:
  # To wait for a node's GPUs, and for a pool's VMs, which run in a namespace of their own
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [watch]
