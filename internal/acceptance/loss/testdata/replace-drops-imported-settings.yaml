apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: desk-root
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 50Gi
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata:
  name: desk
spec:
  runStrategy: Always
  template:
    spec:
      domain:
        cpu:
          cores: 4
        memory:
          guest: 8Gi
        features:
          kvm:
            hidden: true
        devices:
          tpm:
            persistent: true
          hostDevices:
          - name: card
            deviceName: nvidia.com/H100_94GB
          interfaces:
          - name: lan
            bridge: {}
            macAddress: 02:00:00:00:00:01
          disks:
          - name: root
            bootOrder: 1
            disk:
              bus: sata
          - name: ci
            disk:
              bus: sata
      networks:
      - name: lan
        multus:
          networkName: ml/lan
      volumes:
      - name: root
        persistentVolumeClaim:
          claimName: desk-root
      - name: ci
        cloudInitNoCloud:
          userData: '#cloud-config

            packages: [a]

            '
          networkData: 'version: 2

            '
