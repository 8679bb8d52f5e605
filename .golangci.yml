version: "2"

run:
  build-tags: [faults, kafka]

linters:
  default: standard
  enable: [depguard, errorlint, exhaustive, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    depguard:
      rules:
        # Embedding the library must not pull in a wire client, a store or a
        # test framework. TestImportsFollowTheLayers checks the order within.
        light-core:
          list-mode: strict
          files:
            - "!$test"
            - "!**/cmd/**"
            - "!**/examples/**"
            - "!**/kraft/**"
            - "!**/sim/**"
            - "!**/controller/*/**"
            - "!**/internal/proof/**"
          allow:
            - $gostd
            - golang.org/x/
            - github.com/google/uuid
            - github.com/pkg/errors
            - github.com/magiconair/properties
            - github.com/logdirs/logdirs
        rapid:
          files: ["!$test", "!**/sim/simtest/**", "!**/internal/proof/rapidtest/**"]
          deny:
            - pkg: pgregory.net/rapid
              desc: it registers global flags
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
