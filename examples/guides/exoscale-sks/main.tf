terraform {
  required_providers {
    gpu = { source = "gpuplan/gpu" }
  }
}

# The connection comes from KUBE_CONFIG_PATH.
provider "gpu" {
  owner = "sks-gpu"
}

resource "gpu_device_plugin" "nvidia" {}

resource "gpu_job" "vector_add" {
  name      = "vectoradd"
  namespace = "default"
  image     = "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda10.2"
  gpus      = { (gpu_device_plugin.nvidia.resource_name) = 1 }
}

data "gpu_node_inventory" "all" {
  depends_on = [gpu_job.vector_add]
}

output "plugin_nodes" {
  value = gpu_device_plugin.nvidia.nodes
}

output "skipped_nodes" {
  value = gpu_device_plugin.nvidia.skipped_nodes
}

output "vector_add" {
  value = nonsensitive(gpu_job.vector_add.logs) # This job is given no secret
}

output "gpus" {
  value = data.gpu_node_inventory.all.table
}
