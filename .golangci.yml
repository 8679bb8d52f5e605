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
        # test framework, so only the packages named here may import one.
        # TestImportsFollowTheLayers keeps the root from importing those.
        light-core:
          list-mode: strict
          files:
            - "!$test"
            - "!**/controller/local/**"
            - "!**/controller/quorum/**"
            - "!**/kraft/**"
            - "!**/sim/simtest/**"
            - "!**/cmd/logdirs/**"
            - "!**/examples/**"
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
