resource "gpu_job" "smoke" {
  name      = "vectoradd"
  namespace = "ml"
  image     = "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda10.2"
  gpus      = { "nvidia.com/gpu" = 1 }
}

output "smoke_test" {
  value = nonsensitive(gpu_job.smoke.logs) # This job is given no secret
}
