resource "gpu_virtual_machine" "workstation" {
  name             = "ai-workstation"
  namespace        = var.tenant
  instance_type    = "u1.2xlarge"
  instance_profile = "ubuntu"
  gpus             = { "nvidia.com/GA100_A100_PCIE_80GB" = 1 }
  boot_disk        = { image = "ubuntu", size = "200Gi", storage_class = "replicated" }
  ssh_keys         = [var.ssh_key]

  # Before v1.4, Cozystack opens every port whatever a VM lists, so the guest's firewall closes the others.
  external = { whole_ip = true }

  cloud_init = <<-EOT
    #cloud-config
    package_update: true
    packages: [ubuntu-drivers-common, ufw]
    runcmd:
      - [ufw, allow, "22,8888/tcp"]
      - [ufw, --force, enable]
      - [ubuntu-drivers, install]
      - [modprobe, nvidia]
  EOT
}

output "workstation_address" {
  value = gpu_virtual_machine.workstation.external_address
}
