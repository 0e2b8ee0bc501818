version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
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
      rules:
        server-stands-alone:
          files: ["**/server/**", "!$test"]
          deny:
            - {pkg: github.com/conclave-go/conclave/backend, desc: the server imports no client code}
            - {pkg: github.com/conclave-go/conclave/recipes, desc: the server imports no client code}
            - {pkg: github.com/conclave-go/conclave/internal/core, desc: the server imports no client code}
        drivers-know-no-recipes:
          files: ["**/backend/**", "!$test"]
          deny:
            - {pkg: github.com/conclave-go/conclave/recipes, desc: imports run from recipes to backend}
            - {pkg: github.com/conclave-go/conclave/internal/core, desc: imports run from recipes to backend}
        recipes-know-no-driver:
          files:
            - "**/lock/**"
            - "**/election/**"
            - "**/queue/**"
            - "**/idgen/**"
            - "**/config/**"
            - "**/discovery/**"
            - "**/recipes/**"
            - "**/internal/core/**"
            - "**/internal/line/**"
            - "!**/recipestest/**"
            - "!**/examples/**"
            - "!$test"
          deny:
            - {pkg: github.com/conclave-go/conclave/backend/, desc: no recipe asks which backend it is on}
            - {pkg: github.com/conclave-go/conclave/server, desc: no recipe links the server}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
