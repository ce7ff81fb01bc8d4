version: "2"

run:
  build-tags: [upstream]
  tests: true
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocognit
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    forbidigo:
      forbid:
        - pattern: '^(t|b|tb)\.Skip(f|Now)?$'
          msg: a test that cannot run fails
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Each package may import only those below it. Tests may import any.
      rules:
        start-up-time:
          list-mode: lax
          files: ["$all", "!$test", "!**/internal/sandbox/**", "!**/internal/acctest/**", "!**/internal/acceptance/**", "!**/tools/**"]
          deny:
            - { pkg: k8s.io/client-go/kubernetes, desc: it slows the provider's start }
            - { pkg: k8s.io/client-go/discovery, desc: it slows the provider's start }
            - { pkg: k8s.io/client-go/informers, desc: it slows the provider's start }
            - { pkg: sigs.k8s.io/controller-runtime, desc: it slows the provider's start }
            - { pkg: github.com/gpuplan/terraform-provider-gpu/internal/sandbox, desc: the sandbox is never linked into the provider }
            - { pkg: github.com/gpuplan/terraform-provider-gpu/internal/acctest, desc: the test harness is never linked into the provider }
        sandbox:
          list-mode: lax
          files: ["**/internal/sandbox/**"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/sandbox
          deny:
            - { pkg: github.com/gpuplan/terraform-provider-gpu/internal, desc: "a simulator follows the upstream contract, not the provider" }
        catalog:
          list-mode: lax
          files: ["**/internal/catalog/**", "!$test"]
          deny: &other-packages
            - { pkg: github.com/gpuplan/terraform-provider-gpu/internal, desc: "imports point down the layout, and platforms never import each other" }
            - { pkg: github.com/hashicorp/terraform-plugin-framework, desc: only internal/provider knows Terraform }
        capacity:
          list-mode: lax
          files: ["**/internal/capacity/*.go", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/capacity/
            - github.com/gpuplan/terraform-provider-gpu/internal/catalog
            - github.com/gpuplan/terraform-provider-gpu/internal/spelling
          deny: *other-packages
        capacity-model:
          list-mode: lax
          files: ["**/internal/capacity/model/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/catalog
            - github.com/gpuplan/terraform-provider-gpu/internal/spelling
          deny: *other-packages
        binpack:
          list-mode: lax
          files: ["**/internal/capacity/binpack/**", "!$test"]
          deny: *other-packages
        workload:
          list-mode: lax
          files: ["**/internal/workload/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/capacity
            - github.com/gpuplan/terraform-provider-gpu/internal/catalog
            - github.com/gpuplan/terraform-provider-gpu/internal/spelling
          deny: *other-packages
        kube:
          list-mode: lax
          files: ["**/internal/kube/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/kube
            - github.com/gpuplan/terraform-provider-gpu/internal/workload
            - github.com/gpuplan/terraform-provider-gpu/internal/capacity
            - github.com/gpuplan/terraform-provider-gpu/internal/catalog
            - github.com/gpuplan/terraform-provider-gpu/internal/spelling
          deny: *other-packages
        launcher:
          list-mode: lax
          files: ["**/internal/launcher/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/podstatus
            - github.com/gpuplan/terraform-provider-gpu/internal/kube
            - github.com/gpuplan/terraform-provider-gpu/internal/workload
            - github.com/gpuplan/terraform-provider-gpu/internal/capacity
            - github.com/gpuplan/terraform-provider-gpu/internal/catalog
            - github.com/gpuplan/terraform-provider-gpu/internal/spelling
          deny: *other-packages
        inventory:
          list-mode: lax
          files: ["**/internal/inventory/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/launcher
            - github.com/gpuplan/terraform-provider-gpu/internal/kube
            - github.com/gpuplan/terraform-provider-gpu/internal/workload
            - github.com/gpuplan/terraform-provider-gpu/internal/capacity
            - github.com/gpuplan/terraform-provider-gpu/internal/catalog
            - github.com/gpuplan/terraform-provider-gpu/internal/spelling
          deny: *other-packages
        job:
          list-mode: lax
          files: ["**/internal/job/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/podstatus
            - github.com/gpuplan/terraform-provider-gpu/internal/inventory
            - github.com/gpuplan/terraform-provider-gpu/internal/launcher
            - github.com/gpuplan/terraform-provider-gpu/internal/kube
            - github.com/gpuplan/terraform-provider-gpu/internal/workload
            - github.com/gpuplan/terraform-provider-gpu/internal/capacity
            - github.com/gpuplan/terraform-provider-gpu/internal/catalog
            - github.com/gpuplan/terraform-provider-gpu/internal/spelling
          deny: *other-packages
        nodeconfig:
          list-mode: lax
          files: ["**/internal/nodeconfig/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/podstatus
            - github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig$
            - github.com/gpuplan/terraform-provider-gpu/internal/job
            - github.com/gpuplan/terraform-provider-gpu/internal/inventory
            - github.com/gpuplan/terraform-provider-gpu/internal/launcher
            - github.com/gpuplan/terraform-provider-gpu/internal/kube
            - github.com/gpuplan/terraform-provider-gpu/internal/workload
            - github.com/gpuplan/terraform-provider-gpu/internal/capacity
            - github.com/gpuplan/terraform-provider-gpu/internal/catalog
            - github.com/gpuplan/terraform-provider-gpu/internal/spelling
          deny: *other-packages
        platform:
          list-mode: lax
          files: ["**/internal/platform/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/podstatus
            - github.com/gpuplan/terraform-provider-gpu/internal/platform$
            - github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig
            - github.com/gpuplan/terraform-provider-gpu/internal/job
            - github.com/gpuplan/terraform-provider-gpu/internal/inventory
            - github.com/gpuplan/terraform-provider-gpu/internal/launcher
            - github.com/gpuplan/terraform-provider-gpu/internal/kube
            - github.com/gpuplan/terraform-provider-gpu/internal/workload
            - github.com/gpuplan/terraform-provider-gpu/internal/capacity
            - github.com/gpuplan/terraform-provider-gpu/internal/catalog
            - github.com/gpuplan/terraform-provider-gpu/internal/spelling
          deny: *other-packages
        admission:
          list-mode: lax
          files: ["**/internal/admission/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/inventory
            - github.com/gpuplan/terraform-provider-gpu/internal/launcher
            - github.com/gpuplan/terraform-provider-gpu/internal/kube
            - github.com/gpuplan/terraform-provider-gpu/internal/workload
            - github.com/gpuplan/terraform-provider-gpu/internal/capacity
            - github.com/gpuplan/terraform-provider-gpu/internal/catalog
            - github.com/gpuplan/terraform-provider-gpu/internal/spelling
          deny: *other-packages
        connection:
          list-mode: lax
          files: ["**/internal/connection/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/admission
            - github.com/gpuplan/terraform-provider-gpu/internal/platform
            - github.com/gpuplan/terraform-provider-gpu/internal/nodeconfig
            - github.com/gpuplan/terraform-provider-gpu/internal/job
            - github.com/gpuplan/terraform-provider-gpu/internal/inventory
            - github.com/gpuplan/terraform-provider-gpu/internal/launcher
            - github.com/gpuplan/terraform-provider-gpu/internal/kube
            - github.com/gpuplan/terraform-provider-gpu/internal/workload
            - github.com/gpuplan/terraform-provider-gpu/internal/capacity
            - github.com/gpuplan/terraform-provider-gpu/internal/catalog
            - github.com/gpuplan/terraform-provider-gpu/internal/spelling
          deny: *other-packages
        terraform-values:
          list-mode: lax
          files: ["**/internal/provider/tf*/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/provider/tf
          deny: &provider-packages
            - { pkg: github.com/gpuplan/terraform-provider-gpu/internal/provider, desc: "imports point down the layout, and resources never import each other" }
        lifecycle:
          list-mode: lax
          files: ["**/internal/provider/lifecycle/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/provider/tf
          deny: *provider-packages
        resources:
          list-mode: lax
          files: ["**/internal/provider/vm/**", "**/internal/provider/pool/**", "**/internal/provider/job/**", "**/internal/provider/node/**", "**/internal/provider/data/**", "!$test"]
          allow:
            - github.com/gpuplan/terraform-provider-gpu/internal/provider/tf
            - github.com/gpuplan/terraform-provider-gpu/internal/provider/lifecycle
          deny: *provider-packages
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
