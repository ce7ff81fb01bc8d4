apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  annotations:
    apps.cozystack.io-gpuplan.io/made.gpu: AAFZMLNTPGF3F5MDQG56HBMI7Y
    apps.cozystack.io-gpuplan.io/pool.gpu: cozystack-1-6
  labels:
    apps.cozystack.io/application.kind: Kubernetes
  name: kubernetes-main
  namespace: cozystack-1-6
  uid: 20fa3dfe-6c9a-444e-9050-9624ffe5f486
spec:
  values:
    addons:
      gpuOperator:
        enabled: true
        valuesOverride: {}
    host: ""
    images:
      kubectl: ""
      talosCsrSigner: ""
    nodeGroups:
      gpu:
        diskSize: 50Gi
        gpus:
        - name: nvidia.com/H100_94GB
        instanceType: u1.large
        maxReplicas: 2
        minReplicas: 1
        resources: {}
        roles:
        - inference
      md0:
        diskSize: 20Gi
        instanceType: u1.medium
        maxReplicas: 10
        minReplicas: 0
        resources: {}
        roles:
        - ingress-nginx
    storageClass: replicated
    talos:
      schematicID: default
      version: v1.13.6
    version: v1.33
status:
  conditions:
  - status: "True"
    type: Ready
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  annotations:
    apps.cozystack.io-gpuplan.io/create-token: K45ONT4XFYTECRSLGY6NXGZTBU
    apps.cozystack.io-gpuplan.io/delete-with-vm: "true"
  labels:
    apps.cozystack.io-gpuplan.io/owner: cozystack-1-6
    apps.cozystack.io-gpuplan.io/vm: train
    apps.cozystack.io/application.kind: VMDisk
  name: vm-disk-train-boot
  namespace: cozystack-1-6
  uid: 625f3d40-cce6-4a45-ac8f-1fa5f175e4aa
spec:
  values:
    source:
      image:
        name: ubuntu-24.04
    storage: 20Gi
status:
  conditions:
  - status: "True"
    type: Ready
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  annotations:
    apps.cozystack.io-gpuplan.io/create-token: 7QO34DTLGHFUM43KUD4HKEZE6S
  labels:
    apps.cozystack.io-gpuplan.io/owner: cozystack-1-6
    apps.cozystack.io-gpuplan.io/vm: train
    apps.cozystack.io/application.kind: VMDisk
  name: vm-disk-train-results
  namespace: cozystack-1-6
  uid: dd0d14d3-a4a7-41ba-b638-d9f29386e64a
spec:
  values:
    storage: 10Gi
status:
  conditions:
  - status: "True"
    type: Ready
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  annotations:
    apps.cozystack.io-gpuplan.io/create-token: D4IYYJAUBKBODTS56SL2XX6RYO
    apps.cozystack.io-gpuplan.io/delete-with-vm: "true"
  labels:
    apps.cozystack.io-gpuplan.io/owner: cozystack-1-6
    apps.cozystack.io-gpuplan.io/vm: train
    apps.cozystack.io/application.kind: VMDisk
  name: vm-disk-train-scratch
  namespace: cozystack-1-6
  uid: 99d966f3-61ab-41a1-a170-09f3b73af735
spec:
  values:
    storage: 5Gi
status:
  conditions:
  - status: "True"
    type: Ready
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  annotations:
    apps.cozystack.io-gpuplan.io/create-token: EVA7LGZ3MHYIY2QVLIEJHJNUCN
    apps.cozystack.io-gpuplan.io/disks: '{"train-boot":{},"train-results":{"key":"results"},"train-scratch":{"key":"scratch"}}'
    apps.cozystack.io-gpuplan.io/write-only: "true"
  labels:
    apps.cozystack.io-edited: "false"
    apps.cozystack.io-gpuplan.io/owner: cozystack-1-6
    apps.cozystack.io-gpuplan.io/vm: train
    apps.cozystack.io/application.kind: VMInstance
  name: vm-instance-train
  namespace: cozystack-1-6
  uid: 52794427-b80d-4cf7-a21d-c225b74e7d3d
spec:
  values:
    cloudInit: |
      #cloud-config
      hostname: write-only
    disks:
    - name: train-boot
    - name: train-results
    - name: train-scratch
    external: true
    externalMethod: PortList
    externalPorts:
    - 22
    gpus:
    - name: nvidia.com/H100_94GB
    - name: nvidia.com/H100_94GB
    instanceProfile: ubuntu
    instanceType: ""
    resources:
      cpu: "4"
      memory: 16Gi
      sockets: "1"
    runStrategy: Always
status:
  conditions:
  - status: "True"
    type: Ready
