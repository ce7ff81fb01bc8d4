variable "edited" {
  type    = bool
  default = false
}

locals {
  h100   = "nvidia.com/H100_94GB"
  image  = "docker://quay.io/containerdisks/ubuntu:24.04"
  labels = { edited = tostring(var.edited) }
}

resource "gpu_virtual_machine" "train" {
  name      = "train"
  namespace = "vms"
  labels    = local.labels
  gpus      = { (local.h100) = 2 }
  cpu       = 4
  memory    = "16Gi"
  boot_disk = { image = local.image, size = "20Gi" }
  data_disks = {
    results = { size = "10Gi" }
    scratch = { size = "5Gi", delete_with_vm = true }
    input   = { pvc = "dataset", read_only = true }
  }
  cloud_init    = "#cloud-config\npackages: [qemu-guest-agent]\n"
  ssh_keys      = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample ops@example.com"]
  external      = { ports = [22, 8888], source_ranges = ["192.0.2.0/24"] }
  node_selector = { "kubernetes.io/hostname" = "host" }
  tolerations   = [{ key = "nvidia.com/gpu", operator = "Exists" }]
  update_policy = "restart"
}

resource "gpu_virtual_machine" "ephemeral" {
  name                  = "ephemeral"
  namespace             = "vms"
  platform              = "kubevirt"
  labels                = local.labels
  gpus                  = { (local.h100) = 1 }
  instance_type         = "u1.medium"
  instance_profile      = "ubuntu"
  boot_disk             = { image = local.image, ephemeral = true }
  cloud_init_wo         = "#cloud-config\nhostname: write-only\n"
  cloud_init_wo_version = 1
}

# Its gpus line was deleted, which left the GPU in the state and on the VM.
resource "gpu_virtual_machine" "clone" {
  name          = "clone"
  namespace     = "vms"
  labels        = local.labels
  instance_type = "u1.medium"
  boot_disk     = { clone_pvc = "golden" }
}

resource "gpu_virtual_machine" "stopped" {
  name          = "stopped"
  namespace     = "vms"
  platform      = "kubevirt"
  labels        = local.labels
  gpus          = { (local.h100) = 1 }
  instance_type = "u1.medium"
  boot_disk     = { pvc = "own-root" }
  running       = false
}

import {
  to = gpu_virtual_machine.imported
  id = "vms/legacy"
}

resource "gpu_virtual_machine" "imported" {
  name      = "legacy"
  namespace = "vms"
  labels    = local.labels
}

resource "gpu_virtual_machine" "gdc" {
  name        = "edge"
  namespace   = "vms"
  platform    = "gdc"
  annotations = local.labels
  gpus        = { (local.h100) = 1 }
  cpu         = 2
  memory      = "8Gi"
  boot_disk   = { image = local.image, size = "20Gi" }
  data_disks = {
    results = { size = "10Gi" }
    scratch = { size = "5Gi", delete_with_vm = true }
  }
  cloud_init = "#cloud-config\nhostname: edge\n"
}
