terraform {
  required_providers {
    gpu = { source = "gpuplan/gpu" }
  }
}

variable "namespace" {
  description = "Holds the claims corpus and checkpoints, the ConfigMap training-code and the Secret experiment-tracker."
  type        = string
  default     = "ml"
}

variable "dataset_version" {
  description = "A new value trains again."
  type        = string
  default     = "v1"
}

resource "gpu_job" "train" {
  name      = "train"
  namespace = var.namespace
  image     = "nvcr.io/nvidia/pytorch:25.06-py3"
  command   = ["torchrun", "--standalone", "--nproc-per-node=4", "/code/train.py"]
  args      = ["--data=/corpus", "--checkpoints=/checkpoints"]

  gpus     = { "nvidia.com/gpu" = 4 }
  cpu      = 32
  memory   = "256Gi"
  shm_size = "32Gi"

  env              = { NCCL_DEBUG = "WARN" }
  env_from_secrets = ["experiment-tracker"]
  volumes = {
    code        = { config_map = "training-code", mount_path = "/code" }
    corpus      = { pvc = "corpus", mount_path = "/corpus", read_only = true }
    checkpoints = { pvc = "checkpoints", mount_path = "/checkpoints" }
  }

  retries  = 2
  triggers = { dataset = var.dataset_version }
  timeouts = { create = "12h" }
}

output "log" {
  value     = gpu_job.train.logs
  sensitive = true
}
