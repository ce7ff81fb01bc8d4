apiVersion: cdi.kubevirt.io/v1beta1
kind: DataVolume
metadata:
  annotations:
    gpuplan.io/create-token: PQO3YY34WW2B23LGDL5O6QOAGF
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: train
  name: train-results
  namespace: vms
  uid: ff52806c-9a89-4101-90d1-45bfb1ff20f1
spec:
  source:
    blank: {}
  storage:
    resources:
      requests:
        storage: 10Gi
status:
  conditions:
  - status: "True"
    type: Ready
  phase: Succeeded
---
apiVersion: v1
data:
  userdata: I2Nsb3VkLWNvbmZpZwpob3N0bmFtZTogZWRnZQo=
kind: Secret
metadata:
  annotations:
    gpuplan.io/create-token: NG3ZRDBVBBYEVO7O6GZ5UWH2CU
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: edge
  name: edge-cloud-init
  namespace: vms
  uid: 6a871b96-0ec3-4ecd-9a67-ea4ab303c38d
status: {}
type: Opaque
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  annotations:
    gpuplan.io/create-token: PGLU4Y75BC6B5QIIAAUKOCMFOG
    gpuplan.io/instance-type: u1.medium
    kubevirt.io/latest-observed-api-version: v1
    kubevirt.io/storage-observed-api-version: v1
  labels:
    edited: "false"
    gpuplan.io/owner: vms
    gpuplan.io/vm: clone
  name: clone
  namespace: vms
  uid: 1be97c5f-c269-4017-b868-9447ed0d3a43
spec:
  dataVolumeTemplates:
  - metadata:
      labels:
        gpuplan.io/owner: vms
        gpuplan.io/vm: clone
      name: clone-boot-k6xyog
    spec:
      source:
        pvc:
          name: golden
          namespace: vms
      storage:
        resources: {}
  instancetype:
    kind: VirtualMachineClusterInstancetype
    name: u1.medium
  runStrategy: Always
  template:
    metadata:
      annotations:
        kubevirt.io/pci-topology-version: v3
      labels:
        edited: "false"
        gpuplan.io/owner: vms
        gpuplan.io/vm: clone
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: gpuplan.io/placement-hint
                operator: DoesNotExist
              matchFields:
              - key: metadata.name
                operator: In
                values:
                - host
            weight: 100
      architecture: amd64
      domain:
        devices:
          disks:
          - bootOrder: 1
            disk:
              bus: virtio
            name: boot
            serial: boot
          gpus:
          - deviceName: nvidia.com/H100_94GB
            name: gpu1
          interfaces:
          - masquerade: {}
            name: default
        firmware:
          serial: 2c631287-f71d-4bb6-b005-70576cba8db0
          uuid: fce6c222-10f3-4303-8418-4c171d65b5f0
        machine:
          type: q35
        resources: {}
      evictionStrategy: LiveMigrateIfPossible
      networks:
      - name: default
        pod: {}
      volumes:
      - dataVolume:
          name: clone-boot-k6xyog
        name: boot
status:
  conditions:
  - status: "True"
    type: Ready
  printableStatus: Running
---
apiVersion: vm.cluster.gke.io/v1
kind: VirtualMachine
metadata:
  annotations:
    edited: "false"
    gpuplan.io/create-token: UG527WB3DJUIYHX47XM6PWYYOB
    gpuplan.io/disks: '{"edge-boot":{},"edge-results":{"key":"results"},"edge-scratch":{"key":"scratch"}}'
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: edge
  name: edge
  namespace: vms
  uid: 73fed414-871b-408c-9107-7eb0637a02c9
spec:
  cloudInit:
    noCloud:
      secretRef:
        name: edge-cloud-init
  compute:
    cpu:
      vcpus: 2
    memory:
      capacity: 8Gi
  disks:
  - autoDelete: true
    boot: true
    virtualMachineDiskName: edge-boot
  - virtualMachineDiskName: edge-results
  - autoDelete: true
    virtualMachineDiskName: edge-scratch
  gpu:
    model: nvidia.com/H100_94GB
    quantity: 1
  interfaces:
  - default: true
    name: eth0
    networkName: pod-network
  osType: Linux
  scheduling:
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - preference:
            matchExpressions:
            - key: gpuplan.io/placement-hint
              operator: DoesNotExist
            matchFields:
            - key: metadata.name
              operator: In
              values:
              - host
          weight: 100
status:
  state: Running
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  annotations:
    gpuplan.io/create-token: S4R6UX67OWENAOT4ZEMVAFSCW2
    gpuplan.io/instance-profile: ubuntu
    gpuplan.io/instance-type: u1.medium
    kubevirt.io/latest-observed-api-version: v1
    kubevirt.io/storage-observed-api-version: v1
  labels:
    edited: "false"
    gpuplan.io/owner: vms
    gpuplan.io/vm: ephemeral
  name: ephemeral
  namespace: vms
  uid: 77fd6b7e-7f3d-40ed-9a7f-c3c25248b12d
spec:
  instancetype:
    kind: VirtualMachineClusterInstancetype
    name: u1.medium
  preference:
    kind: VirtualMachineClusterPreference
    name: ubuntu
  runStrategy: Always
  template:
    metadata:
      annotations:
        kubevirt.io/pci-topology-version: v3
      labels:
        edited: "false"
        gpuplan.io/owner: vms
        gpuplan.io/vm: ephemeral
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: gpuplan.io/placement-hint
                operator: DoesNotExist
              matchFields:
              - key: metadata.name
                operator: In
                values:
                - host
            weight: 100
      architecture: amd64
      domain:
        devices:
          disks:
          - bootOrder: 1
            disk:
              bus: virtio
            name: boot
            serial: boot
          - disk:
              bus: virtio
            name: cloud-init
            serial: cloud-init
          gpus:
          - deviceName: nvidia.com/H100_94GB
            name: gpu1
          interfaces:
          - masquerade: {}
            name: default
        firmware:
          serial: 5a1a2575-7101-4b19-af4e-320a127b9b15
          uuid: 5c0e25b2-0a74-44a4-8660-dd4bbcde2ce4
        machine:
          type: q35
        resources: {}
      evictionStrategy: LiveMigrateIfPossible
      networks:
      - name: default
        pod: {}
      volumes:
      - containerDisk:
          image: quay.io/containerdisks/ubuntu:24.04
        name: boot
      - cloudInitNoCloud:
          secretRef:
            name: ephemeral-cloud-init
        name: cloud-init
status:
  conditions:
  - status: "True"
    type: Ready
  printableStatus: Running
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  annotations:
    kubevirt.io/latest-observed-api-version: v1
    kubevirt.io/storage-observed-api-version: v1
  labels:
    edited: "false"
    gpuplan.io/owner: vms
    gpuplan.io/vm: legacy
    team: research
  name: legacy
  namespace: vms
  uid: fb04dd9e-4376-484b-ae15-5945d4da3a2c
spec:
  dataVolumeTemplates:
  - metadata:
      name: legacy-root
    spec:
      source:
        http:
          url: https://images.example.com/rhel-9.qcow2
      storage:
        resources:
          requests:
            storage: 30Gi
  runStrategy: RerunOnFailure
  template:
    metadata:
      annotations:
        kubevirt.io/pci-topology-version: v3
      labels:
        edited: "false"
        gpuplan.io/owner: vms
        gpuplan.io/vm: legacy
    spec:
      architecture: amd64
      domain:
        cpu:
          cores: 2
        devices:
          disks:
          - disk:
              bus: sata
            name: root
          - disk:
              bus: virtio
            name: init
          hostDevices:
          - deviceName: nvidia.com/H100_94GB
            name: card
        firmware:
          serial: ba32894c-94fb-4aab-b1a8-1a96460c9a0d
          uuid: 346280da-d81c-4e31-b1e8-65ed933931d1
        machine:
          type: q35
        memory:
          guest: 8Gi
        resources: {}
      volumes:
      - dataVolume:
          name: legacy-root
        name: root
      - cloudInitNoCloud:
          userData: |
            #cloud-config
            hostname: legacy
        name: init
status:
  conditions:
  - status: "True"
    type: Ready
  printableStatus: Running
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  annotations:
    gpuplan.io/create-token: HNP7RX4RCCKLSEHOB6T4TIQDQB
    gpuplan.io/instance-type: u1.medium
    kubevirt.io/latest-observed-api-version: v1
    kubevirt.io/storage-observed-api-version: v1
  labels:
    edited: "false"
    gpuplan.io/owner: vms
    gpuplan.io/vm: stopped
  name: stopped
  namespace: vms
  uid: fa907c43-e6c3-4a73-ba92-7d1a9e071d62
spec:
  instancetype:
    kind: VirtualMachineClusterInstancetype
    name: u1.medium
  runStrategy: Halted
  template:
    metadata:
      annotations:
        kubevirt.io/pci-topology-version: v3
      labels:
        edited: "false"
        gpuplan.io/owner: vms
        gpuplan.io/vm: stopped
    spec:
      architecture: amd64
      domain:
        devices:
          disks:
          - bootOrder: 1
            disk:
              bus: virtio
            name: boot
            serial: boot
          gpus:
          - deviceName: nvidia.com/H100_94GB
            name: gpu1
          interfaces:
          - masquerade: {}
            name: default
        firmware:
          serial: 37c6c5fb-dc5c-4605-9abc-0d9be6c8c805
          uuid: b632848e-1b14-4454-8727-ecd8a0922b06
        machine:
          type: q35
        resources: {}
      evictionStrategy: LiveMigrateIfPossible
      networks:
      - name: default
        pod: {}
      volumes:
      - name: boot
        persistentVolumeClaim:
          claimName: own-root
status:
  conditions:
  - status: "False"
    type: Ready
  printableStatus: Stopped
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  annotations:
    gpuplan.io/create-token: 2QAMKJ2XAJHLFAJ634GI27KPYY
    kubevirt.io/latest-observed-api-version: v1
    kubevirt.io/storage-observed-api-version: v1
  labels:
    edited: "false"
    gpuplan.io/owner: vms
    gpuplan.io/vm: train
  name: train
  namespace: vms
  uid: a9debc90-4ab2-4648-8d85-e0b442bb2f18
spec:
  dataVolumeTemplates:
  - metadata:
      labels:
        gpuplan.io/owner: vms
        gpuplan.io/vm: train
      name: train-boot-wmtcj2
    spec:
      source:
        registry:
          url: docker://quay.io/containerdisks/ubuntu:24.04
      storage:
        resources:
          requests:
            storage: 20Gi
  runStrategy: Always
  template:
    metadata:
      annotations:
        kubevirt.io/pci-topology-version: v3
      labels:
        edited: "false"
        gpuplan.io/owner: vms
        gpuplan.io/vm: train
    spec:
      accessCredentials:
      - sshPublicKey:
          propagationMethod:
            noCloud: {}
          source:
            secret:
              secretName: train-ssh-boot
      - sshPublicKey:
          propagationMethod:
            qemuGuestAgent:
              users:
              - ubuntu
          source:
            secret:
              secretName: train-ssh-agent
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: gpuplan.io/placement-hint
                operator: DoesNotExist
              matchFields:
              - key: metadata.name
                operator: In
                values:
                - host
            weight: 100
      architecture: amd64
      domain:
        cpu:
          cores: 4
        devices:
          disks:
          - bootOrder: 1
            disk:
              bus: virtio
            name: boot
            serial: boot
          - disk:
              bus: virtio
              readonly: true
            name: input
            serial: input
          - disk:
              bus: virtio
            name: results
            serial: results
          - disk:
              bus: virtio
            name: scratch
            serial: scratch
          - disk:
              bus: virtio
            name: cloud-init
            serial: cloud-init
          gpus:
          - deviceName: nvidia.com/H100_94GB
            name: gpu1
          - deviceName: nvidia.com/H100_94GB
            name: gpu2
          interfaces:
          - masquerade: {}
            name: default
        firmware:
          serial: 3931bf30-0ea5-4175-a447-6b42f8eb5766
          uuid: aaf6935e-35cf-4443-b51c-c02c2c7e07d9
        machine:
          type: q35
        memory:
          guest: 16Gi
        resources: {}
      evictionStrategy: LiveMigrateIfPossible
      networks:
      - name: default
        pod: {}
      nodeSelector:
        kubernetes.io/hostname: host
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
      volumes:
      - dataVolume:
          name: train-boot-wmtcj2
        name: boot
      - name: input
        persistentVolumeClaim:
          claimName: dataset
          readOnly: true
      - dataVolume:
          name: train-results
        name: results
      - dataVolume:
          name: train-scratch
        name: scratch
      - cloudInitNoCloud:
          secretRef:
            name: train-cloud-init
        name: cloud-init
status:
  conditions:
  - status: "True"
    type: Ready
  printableStatus: Running
---
apiVersion: vm.cluster.gke.io/v1
kind: VirtualMachineDisk
metadata:
  annotations:
    gpuplan.io/create-token: ZHH6IE4S6JJPRVD4WPXLUQS5N6
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: edge
  name: edge-boot
  namespace: vms
  uid: 56356c33-60d4-4418-9c8c-32aa576581b4
spec:
  size: 20Gi
  source:
    registry:
      url: docker://quay.io/containerdisks/ubuntu:24.04
status:
  conditions:
  - status: "True"
    type: Ready
  phase: Succeeded
---
apiVersion: vm.cluster.gke.io/v1
kind: VirtualMachineDisk
metadata:
  annotations:
    gpuplan.io/create-token: W7VXPN3D5RHVISPFMM5OKP5URP
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: edge
  name: edge-results
  namespace: vms
  uid: c0a2c86b-7c49-427d-9f41-25712af07072
spec:
  size: 10Gi
status:
  conditions:
  - status: "True"
    type: Ready
  phase: Succeeded
---
apiVersion: vm.cluster.gke.io/v1
kind: VirtualMachineDisk
metadata:
  annotations:
    gpuplan.io/create-token: OEEBH3I2Y3U5RYQRHNPR54JVLM
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: edge
  name: edge-scratch
  namespace: vms
  uid: 23207831-caf0-4973-b6b7-a47e45d9bd09
spec:
  size: 5Gi
status:
  conditions:
  - status: "True"
    type: Ready
  phase: Succeeded
---
apiVersion: cdi.kubevirt.io/v1beta1
kind: DataVolume
metadata:
  annotations:
    gpuplan.io/create-token: KOHBAU624OXJJKVFYICRS2C5FV
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: train
  name: train-scratch
  namespace: vms
  ownerReferences:
  - apiVersion: kubevirt.io/v1
    kind: VirtualMachine
    name: train
    uid: a9debc90-4ab2-4648-8d85-e0b442bb2f18
  uid: ead509c9-cd56-4c3e-8416-dadab5a47bb8
spec:
  source:
    blank: {}
  storage:
    resources:
      requests:
        storage: 5Gi
status:
  conditions:
  - status: "True"
    type: Ready
  phase: Succeeded
---
apiVersion: v1
data:
  userdata: I2Nsb3VkLWNvbmZpZwpob3N0bmFtZTogd3JpdGUtb25seQo=
kind: Secret
metadata:
  annotations:
    gpuplan.io/create-token: WV7FZJAMAFK757MMPCAPI3DJ5F
    gpuplan.io/write-only: "true"
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: ephemeral
  name: ephemeral-cloud-init
  namespace: vms
  ownerReferences:
  - apiVersion: kubevirt.io/v1
    kind: VirtualMachine
    name: ephemeral
    uid: 77fd6b7e-7f3d-40ed-9a7f-c3c25248b12d
  uid: 4d127d3c-3ed5-4091-96a1-06b376515e56
status: {}
type: Opaque
---
apiVersion: v1
data:
  userdata: I2Nsb3VkLWNvbmZpZwpwYWNrYWdlczogW3FlbXUtZ3Vlc3QtYWdlbnRdCg==
kind: Secret
metadata:
  annotations:
    gpuplan.io/create-token: 4DVFBJVIOBMTUFR2FB4RHLRZGE
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: train
  name: train-cloud-init
  namespace: vms
  ownerReferences:
  - apiVersion: kubevirt.io/v1
    kind: VirtualMachine
    name: train
    uid: a9debc90-4ab2-4648-8d85-e0b442bb2f18
  uid: eb334b67-c7be-44b4-a01e-1cd3f0589d72
status: {}
type: Opaque
---
apiVersion: v1
data:
  key0000: c3NoLWVkMjU1MTkgQUFBQUMzTnphQzFsWkRJMU5URTVBQUFBSUV4YW1wbGUgb3BzQGV4YW1wbGUuY29t
kind: Secret
metadata:
  annotations:
    gpuplan.io/create-token: KXG57PVGZDBCYO35O3ZGZ44YVT
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: train
  name: train-ssh-agent
  namespace: vms
  ownerReferences:
  - apiVersion: kubevirt.io/v1
    kind: VirtualMachine
    name: train
    uid: a9debc90-4ab2-4648-8d85-e0b442bb2f18
  uid: 21a4a094-6e1a-45fb-bb4d-f518606d1d04
status: {}
type: Opaque
---
apiVersion: v1
data:
  key0000: c3NoLWVkMjU1MTkgQUFBQUMzTnphQzFsWkRJMU5URTVBQUFBSUV4YW1wbGUgb3BzQGV4YW1wbGUuY29t
kind: Secret
metadata:
  annotations:
    gpuplan.io/create-token: OMTIQWKQVBVW3UUOS5JITDBIKE
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: train
  name: train-ssh-boot
  namespace: vms
  ownerReferences:
  - apiVersion: kubevirt.io/v1
    kind: VirtualMachine
    name: train
    uid: a9debc90-4ab2-4648-8d85-e0b442bb2f18
  uid: f1067c43-d6ae-4d8f-a8cf-dcb72c21187a
status: {}
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    gpuplan.io/create-token: C2RNLAPAYIKU4AQRZADLXGOADQ
  labels:
    gpuplan.io/owner: vms
    gpuplan.io/vm: train
  name: train-external
  namespace: vms
  ownerReferences:
  - apiVersion: kubevirt.io/v1
    kind: VirtualMachine
    name: train
    uid: a9debc90-4ab2-4648-8d85-e0b442bb2f18
  uid: ebee1b29-914a-4467-8595-72aeb0bb1a81
spec:
  allocateLoadBalancerNodePorts: true
  externalTrafficPolicy: Local
  healthCheckNodePort: 42953
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  loadBalancerSourceRanges:
  - 192.0.2.0/24
  ports:
  - name: tcp-22
    nodePort: 54334
    port: 22
    protocol: TCP
    targetPort: 22
  - name: tcp-8888
    nodePort: 41310
    port: 8888
    protocol: TCP
    targetPort: 8888
  selector:
    gpuplan.io/vm: train
  sessionAffinity: None
  type: LoadBalancer
status: {}
