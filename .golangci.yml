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
    # Imports run one way, down this list:
    #
    #   cmd
    #   internal/manager
    #   controllers
    #   internal/{deletion,dryrun,nodestate,serviceowner}
    #   sharding
    #   providers
    #   the other packages in internal, which may use package providers for its types
    #
    # An import must pass every rule whose files match. A package is matched by its
    # prefix, or exactly if it ends in "$". Tests may import anything.
    # test/release/imports_test.go checks that each rule refuses what it should.
    depguard:
      rules:
        # Only a backend imports a cloud SDK: everything else keeps to these libraries.
        libraries:
          list-mode: strict
          files:
            - $all
            - "!$test"
            - "!${config-path}/test/**"
            - "!${config-path}/providers/{aws,azure,gce,oci,static,vsphere}/**"
          allow:
            - $gostd
            - github.com/go-logr/logr
            - github.com/google/uuid
            - github.com/joho/godotenv
            - github.com/multiccm/multiccm/
            - github.com/prometheus/client_golang/
            - github.com/spf13/
            - go.yaml.in/yaml/
            - golang.org/x/
            - google.golang.org/protobuf/encoding/protowire
            - gopkg.in/evanphx/json-patch.v4
            - gopkg.in/gcfg.v1
            - gopkg.in/warnings.v0
            - k8s.io/
            - sigs.k8s.io/yaml

        # Each rule below lists what its files may import of this module.
        builtin:
          list-mode: lax
          files: ["${config-path}/cmd/multiccm/internal/builtin/*", "!$test"]
          deny: &this-module
            - pkg: github.com/multiccm/multiccm/
              desc: see the order of imports in .golangci.yml
          allow:
            - github.com/multiccm/multiccm/providers
        cmd:
          list-mode: lax
          files: ["${config-path}/cmd/**", "!${config-path}/cmd/multiccm/internal/builtin/*", "!$test"]
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/cmd/
            - github.com/multiccm/multiccm/controllers
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$
            - github.com/multiccm/multiccm/providers/stockccm$
            - github.com/multiccm/multiccm/sharding
        manager:
          list-mode: lax
          files: ["${config-path}/internal/manager/**", "!$test"]
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/controllers
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$
            - github.com/multiccm/multiccm/sharding
        controllers:
          list-mode: lax
          files: ["${config-path}/controllers/**", "!$test"]
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/controllers
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$
            - github.com/multiccm/multiccm/sharding
        decisions:
          list-mode: lax
          files: ["${config-path}/internal/{deletion,dryrun,nodestate,serviceowner}/**", "!$test"]
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$
            - github.com/multiccm/multiccm/sharding
        sharding:
          list-mode: lax
          files: ["${config-path}/sharding/**", "!$test"]
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$
            - github.com/multiccm/multiccm/sharding
        # A new backend falls under this rule until it has one of its own.
        providers:
          list-mode: lax
          files: ["${config-path}/providers/**", "!${config-path}/providers/{aws,oci,static,stockccm,vsphere}/**", "!$test"]
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$
            - github.com/multiccm/multiccm/providers/internal/
        aws:
          list-mode: lax
          files: ["${config-path}/providers/aws/**", "!$test"]
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$
            - github.com/multiccm/multiccm/providers/aws/
            - github.com/multiccm/multiccm/providers/internal/
        oci:
          list-mode: lax
          files: ["${config-path}/providers/oci/**", "!$test"]
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$
            - github.com/multiccm/multiccm/providers/internal/
            - github.com/multiccm/multiccm/providers/oci/
        static:
          list-mode: lax
          files: ["${config-path}/providers/static/**", "!$test"]
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$
            - github.com/multiccm/multiccm/providers/internal/
            - github.com/multiccm/multiccm/providers/static/
        stockccm:
          list-mode: lax
          files: ["${config-path}/providers/stockccm/**", "!$test"]
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$
            - github.com/multiccm/multiccm/providers/internal/
            - github.com/multiccm/multiccm/providers/stockccm/
        vsphere:
          list-mode: lax
          files: ["${config-path}/providers/vsphere/**", "!$test"]
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$
            - github.com/multiccm/multiccm/providers/internal/
            - github.com/multiccm/multiccm/providers/vsphere/
        leaves:
          list-mode: lax
          files:
            - "${config-path}/internal/**"
            - "!${config-path}/internal/{deletion,dryrun,manager,nodestate,serviceowner}/**"
            - "!$test"
          deny: *this-module
          allow:
            - github.com/multiccm/multiccm/internal/
            - github.com/multiccm/multiccm/providers$

        # internal holds packages of three levels. These two rules narrow it for the levels below.
        below-manager:
          list-mode: lax
          files:
            - "${config-path}/{controllers,internal/deletion,internal/dryrun,internal/nodestate,internal/serviceowner}/**"
            - "!$test"
          deny:
            - pkg: github.com/multiccm/multiccm/internal/manager
              desc: only cmd imports the manager
        only-leaves:
          list-mode: lax
          files:
            - "${config-path}/{internal,providers,sharding}/**"
            - "!${config-path}/internal/{deletion,dryrun,manager,nodestate,serviceowner}/**"
            - "!$test"
          deny:
            - pkg: github.com/multiccm/multiccm/internal/
              desc: sharding and all below it may import only the leaves of internal
          allow:
            - github.com/multiccm/multiccm/internal/informer
            - github.com/multiccm/multiccm/internal/inputs
            - github.com/multiccm/multiccm/internal/metrics
            - github.com/multiccm/multiccm/internal/nodeinfo
            - github.com/multiccm/multiccm/internal/notify
            - github.com/multiccm/multiccm/internal/panics
            - github.com/multiccm/multiccm/internal/printable
            - github.com/multiccm/multiccm/internal/shapes
            - github.com/multiccm/multiccm/internal/shardstatus
            - github.com/multiccm/multiccm/internal/version
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
