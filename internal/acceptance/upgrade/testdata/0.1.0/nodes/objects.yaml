apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
  uid: d9aeacba-736d-43b2-9970-24e8c16cbea1
spec:
  daemonsets: {}
  dcgm: {}
  dcgmExporter: {}
  devicePlugin:
    config:
      name: gpuplan-device-plugin-config
    enabled: true
  driver: {}
  gfd: {}
  mig:
    strategy: single
  migManager:
    config:
      default: all-disabled
      name: gpuplan-mig-config
    enabled: true
  nodeStatusExporter: {}
  operator: {}
  sandboxDevicePlugin:
    enabled: true
  sandboxWorkloads:
    defaultWorkload: container
    enabled: true
  toolkit: {}
  vfioManager:
    enabled: true
  vgpuDeviceManager:
    enabled: true
  vgpuManager:
    enabled: true
status:
  state: ready
---
apiVersion: v1
data:
  gpuplan-time-slicing-3ed2da62ef: |
    sharing:
      timeSlicing:
        resources:
        - name: nvidia.com/gpu
          replicas: 2
        - name: nvidia.com/mig-1g.10gb
          replicas: 2
    version: v1
kind: ConfigMap
metadata:
  annotations:
    gpuplan.io/create-token: NDO7JNLQ3PBQVEDGIOY4B7T3M7
    gpuplan.io/origin: '{"reference":"","seeded":{}}'
    gpuplan.io/partition-a4d2686801: gpuplan-time-slicing-3ed2da62ef W5TGJQT5FUCDJ2IGVHBFWUPO4M
  name: gpuplan-device-plugin-config
  namespace: gpu-operator
  uid: 71907b96-df5f-40bd-b850-91b3346be683
status: {}
---
apiVersion: v1
data:
  config.yaml: |
    mig-configs:
      all-1g.5gb:
        - device-filter:
            - "0x20B010DE"
          devices: all
          mig-devices:
            1g.5gb: 7
          mig-enabled: true
      all-1g.5gb.me:
        - device-filter:
            - "0x20B010DE"
          devices: all
          mig-devices:
            1g.5gb+me: 1
          mig-enabled: true
      all-1g.10gb:
        - device-filter:
            - "0x233010DE"
          devices: all
          mig-devices:
            1g.10gb: 7
          mig-enabled: true
        - device-filter:
            - "0x20B010DE"
          devices: all
          mig-devices:
            1g.10gb: 4
          mig-enabled: true
      all-1g.10gb.me:
        - device-filter:
            - "0x233010DE"
          devices: all
          mig-devices:
            1g.10gb+me: 1
          mig-enabled: true
      all-1g.20gb:
        - device-filter:
            - "0x233010DE"
          devices: all
          mig-devices:
            1g.20gb: 4
          mig-enabled: true
      all-2g.10gb:
        - device-filter:
            - "0x20B010DE"
          devices: all
          mig-devices:
            2g.10gb: 3
          mig-enabled: true
      all-2g.20gb:
        - device-filter:
            - "0x233010DE"
          devices: all
          mig-devices:
            2g.20gb: 3
          mig-enabled: true
      all-3g.20gb:
        - device-filter:
            - "0x20B010DE"
          devices: all
          mig-devices:
            3g.20gb: 2
          mig-enabled: true
      all-3g.40gb:
        - device-filter:
            - "0x233010DE"
          devices: all
          mig-devices:
            3g.40gb: 2
          mig-enabled: true
      all-4g.20gb:
        - device-filter:
            - "0x20B010DE"
          devices: all
          mig-devices:
            4g.20gb: 1
          mig-enabled: true
      all-4g.40gb:
        - device-filter:
            - "0x233010DE"
          devices: all
          mig-devices:
            4g.40gb: 1
          mig-enabled: true
      all-7g.40gb:
        - device-filter:
            - "0x20B010DE"
          devices: all
          mig-devices:
            7g.40gb: 1
          mig-enabled: true
      all-7g.80gb:
        - device-filter:
            - "0x233010DE"
          devices: all
          mig-devices:
            7g.80gb: 1
          mig-enabled: true
      all-balanced:
        - device-filter:
            - "0x233010DE"
          devices: all
          mig-devices:
            1g.10gb: 2
            2g.20gb: 1
            3g.40gb: 1
          mig-enabled: true
        - device-filter:
            - "0x20B010DE"
          devices: all
          mig-devices:
            1g.5gb: 2
            2g.10gb: 1
            3g.20gb: 1
          mig-enabled: true
      all-disabled:
        - devices: all
          mig-enabled: false
      all-enabled:
        - devices: all
          mig-enabled: true
      gpuplan-mig-49d672996e:
        - devices: all
          mig-enabled: true
          mig-devices:
            1g.10gb: 3
    version: v1
kind: ConfigMap
metadata:
  annotations:
    gpuplan.io/create-token: 44YA3V3UPF2LLAW5DJ7MLVT3SQ
    gpuplan.io/origin: '{"reference":"","seeded":{"all-1g.10gb":"e3b0c44298","all-1g.10gb.me":"e3b0c44298","all-1g.20gb":"e3b0c44298","all-1g.5gb":"e3b0c44298","all-1g.5gb.me":"e3b0c44298","all-2g.10gb":"e3b0c44298","all-2g.20gb":"e3b0c44298","all-3g.20gb":"e3b0c44298","all-3g.40gb":"e3b0c44298","all-4g.20gb":"e3b0c44298","all-4g.40gb":"e3b0c44298","all-7g.40gb":"e3b0c44298","all-7g.80gb":"e3b0c44298","all-balanced":"e3b0c44298","all-disabled":"e3b0c44298","all-enabled":"e3b0c44298"}}'
    gpuplan.io/partition-a4d2686801: gpuplan-mig-49d672996e W5TGJQT5FUCDJ2IGVHBFWUPO4M
  name: gpuplan-mig-config
  namespace: gpu-operator
  uid: e13a6a58-83bd-4268-b59a-c97e40f4a451
status: {}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  annotations:
    deprecated.daemonset.template.generation: "1"
    gpuplan.io/create-token: H6RB3WGEKG3BJOZYOKBTQVMXXW
  labels:
    gpuplan.io/owner: nodes
  name: nvidia-device-plugin-daemonset
  namespace: kube-system
  uid: db4decba-2f55-4ed2-9a60-9cb9866f060b
spec:
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app.kubernetes.io/instance: nvidia-device-plugin-daemonset
      name: nvidia-device-plugin-ds
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: nvidia-device-plugin-daemonset
        name: nvidia-device-plugin-ds
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchFields:
              - key: metadata.name
                operator: In
                values:
                - bare
      automountServiceAccountToken: false
      containers:
      - image: nvcr.io/nvidia/k8s-device-plugin:v0.17.0
        imagePullPolicy: IfNotPresent
        name: nvidia-device-plugin-ctr
        resources: {}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /var/lib/kubelet/device-plugins
          name: device-plugins
      dnsPolicy: ClusterFirst
      nodeSelector:
        kubernetes.io/hostname: bare
      priorityClassName: system-node-critical
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
      tolerations:
      - operator: Exists
      volumes:
      - hostPath:
          path: /var/lib/kubelet/device-plugins
          type: ""
        name: device-plugins
  updateStrategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 50%
    type: RollingUpdate
status:
  numberReady: 1
---
apiVersion: gpu.cluster.gke.io/v1
kind: GPUAllocation
metadata:
  annotations:
    gpuplan.io/allocation: '{"owner":"nodes","found":{"pod":2,"vm":0}}'
  name: split
  namespace: vm-system
  uid: 64782e1b-46ce-4cbb-8483-02a1d262d7ba
spec:
  node: split
  pod: 1
  vm: 1
status:
  allocated: true
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    gpuplan.io/create-token: FGHIVCOOTYJO7XYBZW2LGGO5S4
  labels:
    edited: "false"
    gpuplan.io/owner: nodes
  name: smoke
  namespace: nodes
  uid: 8a09debf-709a-4d48-b379-1285cda13ab0
spec:
  backoffLimit: 0
  completionMode: NonIndexed
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: Failed
  suspend: false
  template:
    metadata:
      labels:
        batch.kubernetes.io/job-name: smoke
        edited: "false"
        gpuplan.io/owner: nodes
        job-name: smoke
    spec:
      containers:
      - command:
        - python
        - train.py
        env:
        - name: DATASET
          value: imagenet-subset
        image: registry.example.com/train:1
        imagePullPolicy: IfNotPresent
        name: main
        resources:
          limits:
            nvidia.com/H100_94GB: "1"
          requests:
            nvidia.com/H100_94GB: "1"
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Never
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/H100_94GB
        operator: Exists
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
status:
  conditions:
  - status: "True"
    type: Complete
  succeeded: 1
---
apiVersion: kubevirt.io/v1
kind: KubeVirt
metadata:
  annotations:
    gpuplan.io/host-devices: '{"entries":{"nvidia.com/GH100_H100_SXM5_80GB":{"owner":"nodes","found":null}}}'
  name: kubevirt
  namespace: kubevirt
  uid: a579e761-c9ad-4356-9211-e7a9a2a61c73
spec:
  configuration:
    developerConfiguration:
      featureGates:
      - HostDevices
      - ExpandDisks
    permittedHostDevices:
      pciHostDevices:
      - externalResourceProvider: true
        pciVendorSelector: 10DE:2321
        resourceName: nvidia.com/H100_94GB
      - externalResourceProvider: true
        pciVendorSelector: 10de:2330
        resourceName: nvidia.com/GH100_H100_SXM5_80GB
status:
  phase: Deployed
---
apiVersion: v1
kind: Node
metadata:
  annotations:
    gpuplan.io/allocation: '{"owner":"nodes","found":{"nvidia.com/gpu.workload.config":""},"product":"NVIDIA-H100-80GB-HBM3","count":2}'
  labels:
    nvidia.com/gpu.workload.config: vm-passthrough
  name: passthrough
  uid: 282a6ded-1f25-4f6d-b5fb-7627a5909078
status:
  allocatable:
    nvidia.com/GH100_H100_SXM5_80GB: "2"
  conditions:
  - status: "True"
    type: Ready
---
apiVersion: v1
kind: Node
metadata:
  annotations:
    gpuplan.io/partition: '{"owner":"nodes","found":{"nvidia.com/device-plugin.config":"","nvidia.com/mig.config":"all-disabled"},"product":"NVIDIA-H100-80GB-HBM3","count":2,"partition":"a4d2686801","token":"W5TGJQT5FUCDJ2IGVHBFWUPO4M"}'
  labels:
    nvidia.com/device-plugin.config: gpuplan-time-slicing-3ed2da62ef
    nvidia.com/mig.config: gpuplan-mig-49d672996e
  name: shared
  uid: 6e1e9176-d96c-4e80-bce5-8177735a9d5b
status:
  allocatable:
    nvidia.com/gpu: "12"
  conditions:
  - status: "True"
    type: Ready
