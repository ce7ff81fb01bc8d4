{apiVersion: apps.cozystack.io/v1alpha1, kind: Kubernetes, metadata: {name: main}, spec: {}}
