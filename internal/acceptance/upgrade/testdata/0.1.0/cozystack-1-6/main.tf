variable "edited" {
  type    = bool
  default = false
}

resource "gpu_virtual_machine" "train" {
  name      = "train"
  namespace = "cozystack-1-6"
  labels    = { edited = tostring(var.edited) }
  gpus      = { "nvidia.com/H100_94GB" = 2 }
  cpu       = 4
  memory    = "16Gi"
  boot_disk = { image = "ubuntu-24.04", size = "20Gi" }
  data_disks = {
    results = { size = "10Gi" }
    scratch = { size = "5Gi", delete_with_vm = true }
  }
  external              = { ports = [22] }
  cloud_init_wo         = "#cloud-config\nhostname: write-only\n"
  cloud_init_wo_version = 1
}

resource "gpu_node_pool" "node_group" {
  name          = "gpu"
  namespace     = "cozystack-1-6"
  cluster       = "main"
  autoscaling   = { min = 1, max = var.edited ? 3 : 2 }
  instance_type = "u1.large"
  gpus          = { "nvidia.com/H100_94GB" = 1 }
  disk          = { size = "50Gi" }
  cozystack     = { gpu_operator = true, roles = ["inference"] }
}
