apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  labels:
    apps.cozystack.io/application.kind: Kubernetes
  name: kubernetes-main
  namespace: cozystack-1-7
  uid: 6eed89b8-ac92-487c-93ef-e864d9f20b44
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
    apps.cozystack.io-gpuplan.io/create-token: 6PMP2ONKCAZ3ARJVHQSHHCBC6D
  labels:
    apps.cozystack.io-gpuplan.io/owner: cozystack-1-7
    apps.cozystack.io/application.kind: KubernetesNodes
  name: kubernetes-nodes-main-gpu
  namespace: cozystack-1-7
  uid: 2475a06a-ef21-435b-8847-255e882df8d1
spec:
  values:
    cluster: main
    diskSize: 50Gi
    gpus:
    - name: nvidia.com/H100_94GB
    instanceType: u1.large
    maxReplicas: 2
    minReplicas: 1
    resources: {}
    roles:
    - inference
    storageClass: replicated
    talos:
      schematicID: default
      version: v1.13.6
    version: v1.33
status:
  conditions:
  - status: "True"
    type: Ready
