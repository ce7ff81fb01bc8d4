variable "edited" {
  type    = bool
  default = false
}

# From this release a pool is an object of its own.
resource "gpu_node_pool" "object" {
  name          = "gpu"
  namespace     = "cozystack-1-7"
  cluster       = "main"
  autoscaling   = { min = 1, max = var.edited ? 3 : 2 }
  instance_type = "u1.large"
  gpus          = { "nvidia.com/H100_94GB" = 1 }
  disk          = { size = "50Gi" }
  cozystack     = { gpu_operator = true, roles = ["inference"] }
}
