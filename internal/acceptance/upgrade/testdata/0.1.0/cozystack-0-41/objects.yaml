apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  annotations:
    apps.cozystack.io-gpuplan.io/made.gpu: BLTDBLOK2YBIVXGCAMDJCMD76K
    apps.cozystack.io-gpuplan.io/pool.gpu: cozystack-0-41
  labels:
    apps.cozystack.io/application.kind: Kubernetes
  name: kubernetes-main
  namespace: cozystack-0-41
  uid: 37465cca-9dcc-4169-9d39-1fb4681c2e07
spec:
  values:
    addons:
      gpuOperator:
        enabled: true
        valuesOverride: {}
    host: ""
    nodeGroups:
      gpu:
        ephemeralStorage: 50Gi
        gpus:
        - name: nvidia.com/H100_94GB
        instanceType: u1.large
        maxReplicas: 2
        minReplicas: 1
        resources: {}
        roles:
        - inference
      md0:
        ephemeralStorage: 20Gi
        gpus: []
        instanceType: u1.medium
        maxReplicas: 10
        minReplicas: 0
        resources: {}
        roles:
        - ingress-nginx
    storageClass: replicated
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
    apps.cozystack.io-gpuplan.io/create-token: GV36IDNOWIPXYST4XP27KB3VRE
  labels:
    apps.cozystack.io-edited: "false"
    apps.cozystack.io-gpuplan.io/owner: cozystack-0-41
    apps.cozystack.io-gpuplan.io/vm: desk
    apps.cozystack.io/application.kind: VirtualMachine
  name: virtual-machine-desk
  namespace: cozystack-0-41
  uid: bdc92334-c08a-4171-be9b-2ceb6edb7eef
spec:
  values:
    cloudInit: |
      #cloud-config
      package_update: true
    external: true
    externalMethod: PortList
    externalPorts:
    - 22
    - 8888
    gpus:
    - name: nvidia.com/H100_94GB
    instanceProfile: ubuntu
    instanceType: u1.large
    resources: {}
    running: true
    sshKeys:
    - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample ops@example.com
    systemDisk:
      image: ubuntu
      storage: 20Gi
      storageClass: replicated
status:
  conditions:
  - status: "True"
    type: Ready
