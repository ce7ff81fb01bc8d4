apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  annotations:
    capacity.cluster-autoscaler.kubernetes.io/cpu: "4"
    capacity.cluster-autoscaler.kubernetes.io/gpu-count: "1"
    capacity.cluster-autoscaler.kubernetes.io/gpu-type: nvidia.com/gpu
    capacity.cluster-autoscaler.kubernetes.io/labels: node.cluster.x-k8s.io/pool=edge-gpu
    capacity.cluster-autoscaler.kubernetes.io/memory: 16Gi
    gpuplan.io/create-token: T4XVOYKZLWL5P7BKGIC6NMLZ7X
  labels:
    cluster.x-k8s.io/cluster-name: edge
    gpuplan.io/owner: pools
  name: edge-gpu
  namespace: pools
  uid: f9d18c31-d84c-4c03-9a8c-93614d43f023
spec:
  clusterName: edge
  replicas: 1
  rollout:
    strategy:
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 1
      type: RollingUpdate
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: edge
      cluster.x-k8s.io/deployment-name: edge-gpu
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: edge
        cluster.x-k8s.io/deployment-name: edge-gpu
        node.cluster.x-k8s.io/pool: edge-gpu
    spec:
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: edge-workers
      clusterName: edge
      deletion:
        nodeDrainTimeoutSeconds: 600
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: KubevirtMachineTemplate
        name: edge-gpu-bdb54557a7
      version: v1.33.5
status:
  availableReplicas: 1
  phase: Running
  replicas: 1
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  annotations:
    capacity.cluster-autoscaler.kubernetes.io/cpu: "16"
    capacity.cluster-autoscaler.kubernetes.io/ephemeral-disk: 200Gi
    capacity.cluster-autoscaler.kubernetes.io/gpu-count: "2"
    capacity.cluster-autoscaler.kubernetes.io/gpu-type: nvidia.com/gpu
    capacity.cluster-autoscaler.kubernetes.io/labels: node.cluster.x-k8s.io/pool=lab-gpu
    capacity.cluster-autoscaler.kubernetes.io/memory: 128Gi
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "4"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "1"
    gpuplan.io/create-token: 4KCJOMIY76YUNHWKYX3MQBCV3J
    gpuplan.io/gpus: '{"nvidia.com/gpu":2}'
  labels:
    cluster.x-k8s.io/cluster-name: lab
    gpuplan.io/owner: pools
  name: lab-gpu
  namespace: pools
  uid: 503e902f-6c63-4b7f-9319-43dccb6018ae
spec:
  clusterName: lab
  replicas: 1
  rollout:
    strategy:
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 1
      type: RollingUpdate
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: lab
      cluster.x-k8s.io/deployment-name: lab-gpu
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: lab
        cluster.x-k8s.io/deployment-name: lab-gpu
        node.cluster.x-k8s.io/pool: lab-gpu
    spec:
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: lab-workers
      clusterName: lab
      deletion:
        nodeDrainTimeoutSeconds: 600
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: OpenStackMachineTemplate
        name: lab-gpu-8c203fad84
      version: v1.33.5
status:
  availableReplicas: 1
  phase: Running
  replicas: 1
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: KubevirtMachineTemplate
metadata:
  annotations:
    gpuplan.io/create-token: OXMOFSAQS3XM54NJYY6VC6F6GN
  labels:
    cluster.x-k8s.io/cluster-name: edge
    gpuplan.io/owner: pools
    gpuplan.io/pool: edge-gpu
  name: edge-gpu-bdb54557a7
  namespace: pools
  ownerReferences:
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    name: edge
    uid: b1fe0e4d-7a91-471d-b63d-b752d15ab2e0
  uid: 373c8a21-0b3a-4e23-9f8d-dc20ed338781
spec:
  template:
    spec:
      virtualMachineTemplate:
        metadata:
          labels:
            gpuplan.io/pool: edge-gpu
        spec:
          runStrategy: Always
          template:
            metadata:
              labels:
                gpuplan.io/pool: edge-gpu
            spec:
              domain:
                cpu:
                  cores: 4
                devices:
                  disks:
                  - disk:
                      bus: virtio
                    name: root
                  gpus:
                  - deviceName: nvidia.com/H100_94GB
                    name: gpu1
                memory:
                  guest: 16Gi
                resources: {}
              evictionStrategy: External
              volumes:
              - containerDisk:
                  image: registry.example.com/kube:v1.33.5
                name: root
status: {}
---
apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata:
  annotations:
    gpuplan.io/create-token: N46GRHVR7TXFJSO4OMUT7VU7CO
    hypershift.openshift.io/nodepool-supports-kubevirt-topology-spread-constraints: "true"
  labels:
    gpuplan.io/owner: pools
  name: hosted-gpu
  namespace: pools
  ownerReferences:
  - apiVersion: hypershift.openshift.io/v1beta1
    kind: HostedCluster
    name: hosted
    uid: b77a13bc-1458-4c4f-bf4a-630e999c4de4
  uid: de3e7c61-0a21-43e0-8d6d-412df4d4565b
spec:
  arch: amd64
  clusterName: hosted
  management:
    autoRepair: false
    replace:
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 1
      strategy: RollingUpdate
    upgradeType: Replace
  nodeDrainTimeout: 10m0s
  nodeLabels:
    workload: inference
  platform:
    kubevirt:
      attachDefaultNetwork: true
      compute:
        cores: 4
        memory: 16Gi
        qosClass: Burstable
      hostDevices:
      - count: 1
        deviceName: nvidia.com/H100_94GB
      networkInterfaceMultiqueue: Enable
      rootVolume:
        persistent:
          size: 32Gi
        type: Persistent
    type: KubeVirt
  release:
    image: registry.example.com/ocp-release:4.19.0-x86_64
  replicas: 1
  taints:
  - effect: NoSchedule
    key: nvidia.com/gpu
status:
  conditions:
  - status: "True"
    type: Ready
  replicas: 1
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata:
  annotations:
    gpuplan.io/create-token: YWKLP42I6UHX7QTWJSGAZXJEXX
  labels:
    cluster.x-k8s.io/cluster-name: lab
    gpuplan.io/owner: pools
    gpuplan.io/pool: lab-gpu
  name: lab-gpu-8c203fad84
  namespace: pools
  ownerReferences:
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    name: lab
    uid: 00eafac8-9c26-464f-8f3d-49db94168e1c
  uid: 6f8f060d-3934-4c14-85ec-e40d610e5b8d
spec:
  template:
    spec:
      flavor:
        filter:
          name: gpu.l40s.2
      image:
        filter:
          name: ubuntu-24.04
      ports:
      - network:
          filter:
            name: tenant
      rootVolume:
        sizeGiB: 200
      sshKeyName: ops
status: {}
