# The sandbox serves every platform. Without the platform line, a VM is then as if KubeVirt had been detected.
resource "gpu_virtual_machine" "train" {
  platform = "kubevirt"
}

resource "gpu_virtual_machine" "clone" {
  platform = "kubevirt"
  gpus     = { (local.h100) = 1 }
}
