variable "edited" {
  type    = bool
  default = false
}

resource "gpu_job" "finished" {
  name      = "smoke"
  namespace = "nodes"
  image     = "registry.example.com/train:1"
  command   = ["python", "train.py"]
  gpus      = { "nvidia.com/H100_94GB" = 1 }
  env       = { DATASET = "imagenet-subset" }
  triggers  = { revision = "1" }
  labels    = { edited = tostring(var.edited) }
}

resource "gpu_allocation" "operator" {
  node = "passthrough"
  vm   = var.edited ? 0 : 2
}

resource "gpu_allocation" "gdc" {
  node = "split"
  vm   = var.edited ? 2 : 1
}

resource "gpu_partition" "shared" {
  nodes        = ["shared"]
  mig          = { "1g.10gb" = 3 }
  time_slicing = { replicas = var.edited ? 4 : 2 }
}

resource "gpu_host_device" "h100" {
  resource_name              = "nvidia.com/GH100_H100_SXM5_80GB"
  external_resource_provider = !var.edited
}

resource "gpu_device_plugin" "bare" {
  image         = "nvcr.io/nvidia/k8s-device-plugin:v0.17.${var.edited ? 1 : 0}"
  node_selector = { "kubernetes.io/hostname" = "bare" }
}
