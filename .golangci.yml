version: "2"

run:
  relative-path-mode: gomod
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    usetesting:
      context-background: true
      context-todo: true
    # Imports run one way: cmd, controllers, sharding, providers.
    depguard:
      rules:
        providers:
          files: ["**/providers/**", "!$test"]
          deny:
            - pkg: github.com/multiccm/multiccm/sharding
              desc: providers sit below sharding
            - pkg: github.com/multiccm/multiccm/controllers
              desc: providers sit below the controllers
        sharding:
          files: ["**/sharding/**", "!$test"]
          deny:
            - pkg: github.com/multiccm/multiccm/controllers
              desc: sharding sits below the controllers
        cmd:
          files: ["**/internal/**", "**/providers/**", "!**/cmd/multiccm/**", "!$test"]
          deny:
            - pkg: github.com/multiccm/multiccm/cmd
              desc: cmd is the top layer
        backends:
          files:
            - $all
            - "!$test"
            - "!**/cmd/multiccm/**"
            - "!**/providers/{aws,vsphere,oci,hosted}/**"
            - "!**/test/harness/**"
            - "!**/test/{e2e,bench,chaos,demo,tools}/**"
          deny:
            - {pkg: github.com/multiccm/multiccm/providers/aws, desc: only cmd and tests name a backend}
            - {pkg: github.com/multiccm/multiccm/providers/vsphere, desc: only cmd and tests name a backend}
            - {pkg: github.com/multiccm/multiccm/providers/oci, desc: only cmd and tests name a backend}
            - {pkg: github.com/multiccm/multiccm/providers/hosted, desc: only cmd and tests name a backend}
        cloud-sdks:
          files:
            - $all
            - "!**/providers/{aws,vsphere,oci}/**"
            - "!**/test/harness/**"
            - "!**/test/{e2e,bench,chaos,demo}/**"
          deny:
            - {pkg: github.com/aws/, desc: only backends and the harness use a cloud SDK}
            - {pkg: github.com/vmware/govmomi, desc: only backends and the harness use a cloud SDK}
            - {pkg: github.com/oracle/oci-go-sdk, desc: only backends and the harness use a cloud SDK}
        harness:
          files:
            - $all
            - "!$test"
            - "!**/test/harness/**"
            - "!**/providers/providertest/**"
            - "!**/test/{e2e,bench,chaos,demo}/**"
          deny:
            - {pkg: github.com/multiccm/multiccm/test/harness, desc: the harness is not part of the product}
            - {pkg: sigs.k8s.io/controller-runtime, desc: it is here for envtest alone}
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
