version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - govet # .ci/run vets nowhere else
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB,*testing.B"}]
        - name: error-naming
        - name: error-return
        - name: exported
        - name: package-comments
        - name: receiver-naming
        - name: var-naming
    nolintlint:
      require-explanation: true
      require-specific: true
    usetesting:
      os-mkdir-temp: false
    depguard:
      # The layers of docs/architecture.md. Each rule lists all that its files may import from this module,
      # and a file obeys every rule that matches it.
      rules:
        server:
          list-mode: lax
          files:
            - "${base-path}/server/**"
            - "!$test"
          allow:
            - github.com/conclave-go/conclave/internal/buildinfo
            - github.com/conclave-go/conclave/internal/digestmd5
            - github.com/conclave-go/conclave/internal/zkclient # for admin
            - github.com/conclave-go/conclave/internal/zkwire
            - github.com/conclave-go/conclave/internal/outlet
            - github.com/conclave-go/conclave/internal/wakeup
            - github.com/conclave-go/conclave/server
          deny: [{pkg: github.com/conclave-go/conclave, desc: the server knows no driver and no recipe}]
        backend:
          list-mode: lax
          files:
            - "${base-path}/backend/**"
            - "!${base-path}/backend/embedded/**"
            - "!${base-path}/backend/backendtest/**"
            - "!$test"
          allow:
            - github.com/conclave-go/conclave/backend$
            - github.com/conclave-go/conclave/backend/zookeeper$ # for kerberos
            - github.com/conclave-go/conclave/internal/digestmd5
            - github.com/conclave-go/conclave/internal/shrink
            - github.com/conclave-go/conclave/internal/wakeup
            - github.com/conclave-go/conclave/internal/zk # zkwire, zkclient, zkdriver
          deny: [{pkg: github.com/conclave-go/conclave, desc: a driver knows only the contract and its protocol}]
        embedded:
          list-mode: lax
          files:
            - "${base-path}/backend/embedded/**"
            - "!$test"
          allow:
            - github.com/conclave-go/conclave/backend$
            - github.com/conclave-go/conclave/backend/zookeeper
            - github.com/conclave-go/conclave/internal/memnet
            - github.com/conclave-go/conclave/server$
          deny: [{pkg: github.com/conclave-go/conclave, desc: a driver knows no recipes}]
        backendtest:
          list-mode: lax
          files:
            - "${base-path}/backend/backendtest/**"
            - "!$test"
          allow:
            - github.com/conclave-go/conclave/backend$
            - github.com/conclave-go/conclave/internal/faultnet
          deny: [{pkg: github.com/conclave-go/conclave, desc: the suite knows only the contract}]
        engine:
          list-mode: lax
          files:
            - "${base-path}/internal/{core,follow,line}/**"
            - "!$test"
          allow:
            - github.com/conclave-go/conclave/backend$
            - github.com/conclave-go/conclave/internal/core
            - github.com/conclave-go/conclave/internal/wakeup
          deny: [{pkg: github.com/conclave-go/conclave, desc: the engine knows no driver and no recipe}]
        internal:
          list-mode: lax
          files:
            - "${base-path}/internal/**"
            - "!${base-path}/internal/{memcluster,subtree}/**"
            - "!$test"
          allow:
            - github.com/conclave-go/conclave/backend$
            - github.com/conclave-go/conclave/internal/
          deny: [{pkg: github.com/conclave-go/conclave, desc: internal/ lies below the drivers and the server and the recipes}]
        memcluster:
          list-mode: lax
          files:
            - "${base-path}/internal/memcluster/**"
            - "!$test"
          allow:
            - github.com/conclave-go/conclave/internal/
            - github.com/conclave-go/conclave/server$
          deny: [{pkg: github.com/conclave-go/conclave, desc: an ensemble in memory knows no driver and no recipe}]
        operate:
          list-mode: lax
          files:
            - "${base-path}/operate/**"
            - "${base-path}/internal/subtree/**"
            - "!$test"
          allow:
            - github.com/conclave-go/conclave/backend$
            - github.com/conclave-go/conclave/internal/
            - github.com/conclave-go/conclave/queue$
            - github.com/conclave-go/conclave/recipes$
          deny: [{pkg: github.com/conclave-go/conclave, desc: an operator's call links no driver and no server}]
        recipes:
          list-mode: lax
          files:
            - "${base-path}/{lock,election,queue,idgen,config,discovery,recipes}/**"
            - "!${base-path}/recipes/recipestest/**"
            - "!$test"
          allow:
            - github.com/conclave-go/conclave/backend$
            - github.com/conclave-go/conclave/config
            - github.com/conclave-go/conclave/discovery
            - github.com/conclave-go/conclave/internal/core
            - github.com/conclave-go/conclave/internal/follow
            - github.com/conclave-go/conclave/internal/line
            - github.com/conclave-go/conclave/internal/hostpid
            - github.com/conclave-go/conclave/internal/syntax
            - github.com/conclave-go/conclave/internal/wakeup
            - github.com/conclave-go/conclave/recipes$
            - github.com/conclave-go/conclave/recipes/cache
            - github.com/conclave-go/conclave/recipes/internal
            - github.com/conclave-go/conclave/recipes/kit
            - github.com/conclave-go/conclave/recipes/presence
            - github.com/conclave-go/conclave/recipes/shard$ # for holders
          deny: [{pkg: github.com/conclave-go/conclave, desc: a recipe links no driver and no server}]
        on-the-kit:
          list-mode: lax
          files:
            - "${base-path}/{lock,election}/**"
            - "${base-path}/recipes/{cron,internal,ratelimit,shard}/**"
            - "!$test"
          allow: [github.com/conclave-go/conclave/internal/hostpid] # only the default of an ID
          deny: [{pkg: github.com/conclave-go/conclave/internal, desc: this recipe uses only the kit}]
        outsider:
          list-mode: lax
          files:
            - "${base-path}/examples/**"
          deny:
            - {pkg: github.com/conclave-go/conclave/internal, desc: a user must be able to copy this with its test}
            - {pkg: github.com/conclave-go/conclave/test, desc: a user must be able to copy this with its test}
        rigs:
          list-mode: lax
          files:
            - "${base-path}/**"
            - "!${base-path}/test/**"
            - "!$test"
          deny: [{pkg: github.com/conclave-go/conclave/test/, desc: only tests import the rigs}]
  exclusions:
    presets: [std-error-handling]
    rules:
      # What two packages' tests share is exported only to reach them, and is held to the rules for tests.
      - {path: ^test/helpers/, linters: [revive], text: "^exported: .* should have comment"}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
