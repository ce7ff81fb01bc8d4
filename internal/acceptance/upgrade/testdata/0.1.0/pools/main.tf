variable "edited" {
  type    = bool
  default = false
}

locals {
  gpus          = { "nvidia.com/H100_94GB" = 1 }
  drain_timeout = var.edited ? "20m" : "10m"
}

resource "gpu_node_pool" "hypershift" {
  name          = "hosted-gpu"
  namespace     = "pools"
  cluster       = "hosted"
  replicas      = 1
  gpus          = local.gpus
  cpu           = 4
  memory        = "16Gi"
  node_labels   = { workload = "inference" }
  taints        = [{ key = "nvidia.com/gpu", effect = "NoSchedule" }]
  drain_timeout = local.drain_timeout
}

resource "gpu_node_pool" "kubevirt" {
  name          = "edge-gpu"
  namespace     = "pools"
  cluster       = "edge"
  replicas      = 1
  gpus          = local.gpus
  cpu           = 4
  memory        = "16Gi"
  disk          = { image = "docker://registry.example.com/kube:v1.33.5" }
  cluster_api   = { bootstrap_template = "edge-workers", version = "v1.33.5" }
  drain_timeout = local.drain_timeout
}

resource "gpu_node_pool" "openstack" {
  name        = "lab-gpu"
  namespace   = "pools"
  cluster     = "lab"
  autoscaling = { min = 1, max = 4 }
  gpus        = { "nvidia.com/gpu" = 2 }
  cpu         = 16
  memory      = "128Gi"
  disk        = { size = "200Gi" }
  cluster_api = {
    bootstrap_template = "lab-workers"
    version            = "v1.33.5"
    openstack          = { flavor = "gpu.l40s.2", image = "ubuntu-24.04", ssh_key = "ops", network = "tenant" }
  }
  drain_timeout = local.drain_timeout
}
