apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  name: hostdisk
spec:
  runStrategy: Always
  template:
    spec:
      domain:
        cpu:
          cores: 4
        resources:
          requests:
            memory: 8G
        devices:
          gpus:
          - name: g
            deviceName: nvidia.com/H100_94GB
          disks:
          - name: system
            bootOrder: 1
            disk:
              bus: virtio
      volumes:
      - name: system
        hostDisk:
          capacity: 50Gi
          path: /srv/system.img
          type: DiskOrCreate
