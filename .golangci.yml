version: "2"

run:
  build-tags: [browser, faults, kafka]

linters:
  default: standard
  enable: [depguard, errorlint, exhaustive, forbidigo, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - pattern: ^\w+\.Skip(f|Now)?$
          msg: a test that cannot make its fault or start Kafka must fail
    depguard:
      rules:
        # Embedding the library must not pull in a wire client, a store or a
        # test framework, so only the packages named here may import one.
        # TestImportsFollowTheLayers keeps the root from importing those.
        light-core:
          list-mode: strict
          files:
            - "!$test"
            - "!**/admin/*.go"
            - "!**/controller/local/**"
            - "!**/controller/quorum/**"
            - "!**/kraft/**"
            - "!**/internal/metalog/**"
            - "!**/sim/simtest/**"
            - "!**/sim/nodetest/**"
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
          files: ["!$test", "!**/sim/simtest/**", "!**/sim/nodetest/**", "!**/internal/proof/rapidtest/**"]
          deny:
            - pkg: pgregory.net/rapid
              desc: it registers global flags
  exclusions:
    presets: [std-error-handling]
    rules:
      # Elsewhere a skip is rapid's, or spares a system that has no symbolic links.
      - linters: [forbidigo]
        path-except: (^|/)(internal/proof|examples/broker|kraft|controller/(local|quorum))/|_(faults|kafka)_test\.go$

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
