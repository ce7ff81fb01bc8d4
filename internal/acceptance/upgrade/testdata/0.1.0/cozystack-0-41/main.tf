variable "edited" {
  type    = bool
  default = false
}

# This release stores the VM as a VirtualMachine, and does not filter its ports.
resource "gpu_virtual_machine" "desk" {
  name             = "desk"
  namespace        = "cozystack-0-41"
  labels           = { edited = tostring(var.edited) }
  gpus             = { "nvidia.com/H100_94GB" = 1 }
  instance_type    = "u1.large"
  instance_profile = "ubuntu"
  boot_disk        = { image = "ubuntu", size = "20Gi", storage_class = "replicated" }
  external         = { ports = [22, 8888] }
  ssh_keys         = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample ops@example.com"]
  cloud_init       = "#cloud-config\npackage_update: true\n"
}

resource "gpu_node_pool" "node_group" {
  name          = "gpu"
  namespace     = "cozystack-0-41"
  cluster       = "main"
  autoscaling   = { min = 1, max = var.edited ? 3 : 2 }
  instance_type = "u1.large"
  gpus          = { "nvidia.com/H100_94GB" = 1 }
  disk          = { size = "50Gi" }
  cozystack     = { gpu_operator = true, roles = ["inference"] }
}
