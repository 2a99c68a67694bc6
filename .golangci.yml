version: "2"

run:
  tests: true
  build-tags: [e2e, console, upgrade]
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - gocritic
    - gocyclo
    - godox
    - intrange
    - makezero
    - misspell
    - nilerr
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # Imports run one way; docs/developers/architecture.md has the layers.
    depguard:
      rules:
        hub:
          files:
            - "**/internal/hub/**"
            - "**/pkg/registry/**"
            - "!$test"
          deny:
            - { pkg: "github.com/servicehub/servicehub/internal/runner", desc: the hub is a program of its own }
            - { pkg: "github.com/servicehub/servicehub/internal/client", desc: the hub is a program of its own }
            - { pkg: "github.com/servicehub/servicehub/internal/sandbox", desc: the hub is a program of its own }
        below-server:
          files:
            - "**/internal/hub/**"
            - "**/pkg/registry/**"
            - "!**/internal/hub/server/**"
            - "!$test"
          deny:
            - { pkg: "github.com/servicehub/servicehub/internal/hub/server", desc: only cmd/apiserver imports the server }
        below-hooks:
          files:
            - "**/internal/hub/management/**"
            - "**/internal/hub/connector/**"
            - "**/internal/hub/storage/**"
            - "**/internal/hub/controller/**"
            - "**/pkg/registry/**"
            - "!$test"
          deny:
            - { pkg: "github.com/servicehub/servicehub/internal/hub/registrar", desc: the hooks import this package }
            - { pkg: "github.com/servicehub/servicehub/internal/hub/ledger", desc: the hooks import this package }
            - { pkg: "github.com/servicehub/servicehub/internal/hub/services", desc: the hooks import this package }
            - { pkg: "github.com/servicehub/servicehub/internal/hub/recovery", desc: the hooks import this package }
        hooks:
          files:
            - "**/internal/hub/registrar/**"
            - "**/internal/hub/ledger/**"
            - "!$test"
          deny:
            - { pkg: "github.com/servicehub/servicehub/internal/hub/services", desc: hooks meet through stored records }
            - { pkg: "github.com/servicehub/servicehub/internal/hub/recovery", desc: hooks meet through stored records }
        services:
          files:
            - "**/internal/hub/services/**"
            - "**/internal/hub/ledger/**"
            - "!$test"
          deny:
            - { pkg: "github.com/servicehub/servicehub/internal/hub/registrar", desc: hooks meet through stored records }
        shared:
          files:
            - "**/internal/family/**"
            - "**/internal/protocol/**"
            - "**/internal/kubedc/**"
            - "**/internal/program/**"
            - "**/pkg/apis/**"
            - "!$test"
          deny:
            - { pkg: "github.com/servicehub/servicehub/internal/hub", desc: shared code knows no program }
            - { pkg: "github.com/servicehub/servicehub/pkg/registry", desc: shared code knows no program }
            - { pkg: "github.com/servicehub/servicehub/internal/runner", desc: shared code knows no program }
            - { pkg: "github.com/servicehub/servicehub/internal/client", desc: shared code knows no program }
            - { pkg: "github.com/servicehub/servicehub/internal/sandbox", desc: shared code knows no program }
        runner:
          files:
            - "**/internal/runner/**"
            - "!$test"
          deny:
            - { pkg: "github.com/servicehub/servicehub/internal/hub", desc: the runner meets the hub only through the protocol }
            - { pkg: "github.com/servicehub/servicehub/internal/client", desc: the runner meets the hub only through the protocol }
            - { pkg: "github.com/servicehub/servicehub/internal/sandbox", desc: the runner meets the hub only through the protocol }
        client:
          files:
            - "**/internal/client/**"
            - "!$test"
          deny:
            - { pkg: "github.com/servicehub/servicehub/internal/hub", desc: clients use only the public API }
            - { pkg: "github.com/servicehub/servicehub/internal/runner", desc: clients use only the public API }
            - { pkg: "github.com/servicehub/servicehub/internal/sandbox", desc: clients use only the public API }
        families:
          files:
            - "**/internal/**"
            - "**/pkg/**"
            - "!**/internal/family/shipped/**"
            - "!$test"
          deny:
            - { pkg: "github.com/servicehub/servicehub/internal/family/postgresql", desc: "a family is known only through its descriptor" }
        pure:
          files:
            - "**/internal/hub/registrar/lifecycle/**"
            - "**/internal/hub/registrar/health/**"
            - "**/internal/hub/registrar/delivery/**"
            - "**/internal/hub/ledger/accounting/**"
            - "**/internal/hub/ledger/disposition/**"
            - "**/internal/hub/services/*/**"
            - "**/internal/client/rollout/rules/**"
            - "**/internal/hub/connector/remote/**"
            - "**/internal/program/observed/**"
            - "**/internal/hub/controller/refusal/**"
            - "**/internal/kubedc/**"
            - "!$test"
          deny:
            - { pkg: "os", desc: pure rules do no I/O }
            - { pkg: "net/http", desc: pure rules do no I/O }
            - { pkg: "k8s.io/client-go", desc: pure rules do no I/O }
            - { pkg: "go.etcd.io", desc: pure rules do no I/O }
            - { pkg: "github.com/servicehub/servicehub/pkg/generated", desc: pure rules do no I/O }
            - { pkg: "github.com/servicehub/servicehub/internal/hub/connector$", desc: pure rules do no I/O }
            - { pkg: "github.com/servicehub/servicehub/internal/hub/controller$", desc: pure rules do no I/O }
            - { pkg: "github.com/servicehub/servicehub/internal/hub/ledger$", desc: pure rules do no I/O }
            - { pkg: "github.com/servicehub/servicehub/internal/hub/management", desc: pure rules do no I/O }
            - { pkg: "github.com/servicehub/servicehub/internal/hub/storage", desc: pure rules do no I/O }
    exhaustive:
      check: [switch, map]
      default-signifies-exhaustive: true
      explicit-exhaustive-map: true
    gocyclo:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: increment-decrement
        - name: indent-error-flow
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
  exclusions:
    generated: strict
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
