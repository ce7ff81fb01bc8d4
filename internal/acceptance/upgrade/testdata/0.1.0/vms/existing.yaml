apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: legacy, labels: {team: research}}
spec:
  runStrategy: RerunOnFailure
  dataVolumeTemplates:
    - metadata: {name: legacy-root}
      spec:
        source: {http: {url: "https://images.example.com/rhel-9.qcow2"}}
        storage: {resources: {requests: {storage: 30Gi}}}
  template:
    spec:
      domain:
        cpu: {cores: 2}
        memory: {guest: 8Gi}
        devices:
          disks: [{name: root, disk: {bus: sata}}, {name: init, disk: {bus: virtio}}]
          hostDevices: [{name: card, deviceName: nvidia.com/H100_94GB}]
      volumes:
        - {name: root, dataVolume: {name: legacy-root}}
        - {name: init, cloudInitNoCloud: {userData: "#cloud-config\nhostname: legacy\n"}}
