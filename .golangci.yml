version: "2"

run:
  build-tags: [browser, compat, compose, kubernetes, python]

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - forbidigo
    - forcetypeassert
    - gochecknoinits
    - gocritic
    - intrange
    - misspell
    - modernize
    - noctx
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports run one way: test, then cmd and deploy, then broker and member, then federation and storage, then internal, then proto.
    depguard:
      rules:
        below-test:
          files: ["!${base-path}/test/**"]
          deny:
            - pkg: github.com/muster-sched/muster/test
        below-cmd:
          files: ["!**/cmd/**", "!**/deploy/**", "!${base-path}/test/**"]
          deny:
            - pkg: github.com/muster-sched/muster/cmd
            - pkg: github.com/muster-sched/muster/deploy
        not-broker:
          files: ["!**/cmd/**", "!**/deploy/**", "!${base-path}/test/**", "!${base-path}/broker/**"]
          deny:
            - pkg: github.com/muster-sched/muster/broker
        not-member:
          files: ["!**/cmd/**", "!**/deploy/**", "!${base-path}/test/**", "!${base-path}/member/**"]
          deny:
            - pkg: github.com/muster-sched/muster/member
        storage-and-proto:
          files: ["${base-path}/storage/**", "${base-path}/proto/**"]
          deny:
            - pkg: github.com/muster-sched/muster/federation
        proto:
          files: ["${base-path}/proto/**"]
          deny:
            - pkg: github.com/muster-sched/muster/storage
            - pkg: github.com/muster-sched/muster/internal
        # internal/ is below every folder but proto. Its tests may give it the real thing in place of an interface.
        internal:
          files: ["${base-path}/internal/**", "!$test"]
          deny:
            - pkg: github.com/muster-sched/muster/federation
            - pkg: github.com/muster-sched/muster/storage
        # The checker must share no mistake with what it checks.
        independent:
          files: ["${base-path}/internal/check/**"]
          deny:
            - pkg: github.com/muster-sched/muster/federation
            - pkg: github.com/muster-sched/muster/internal/protocol
        # federation is pure: it imports nothing that does I/O, locks or draws random numbers.
        pure:
          files: ["${base-path}/federation/**", "!$test"]
          list-mode: strict
          allow:
            - cmp$
            - errors$
            - fmt$
            - iter$
            - hash/fnv$
            - maps$
            - math$
            - math/big$
            - math/bits$
            - regexp$
            - slices$
            - sort$
            - strconv$
            - strings$
            - time$
            - github.com/google/btree
            - github.com/muster-sched/muster/federation
            - github.com/muster-sched/muster/internal/ability
            - github.com/muster-sched/muster/internal/bound
            - github.com/muster-sched/muster/internal/device
            - github.com/muster-sched/muster/internal/duration
            - github.com/muster-sched/muster/internal/fault
            - github.com/muster-sched/muster/internal/level
            - github.com/muster-sched/muster/internal/podspec
            - github.com/muster-sched/muster/internal/suggest
            - github.com/muster-sched/muster/proto/busv1
            - github.com/muster-sched/muster/proto/logv1
            - github.com/muster-sched/muster/proto/musterv1
            - google.golang.org/protobuf
            - k8s.io/api/core/v1
            - k8s.io/apimachinery/pkg/api/resource
        # What Apply does is stored format. It checks no document, plans nothing and reads none of Kubernetes' types.
        stored:
          files: ["${base-path}/federation/internal/{state,calendar,cause,resource,timeline}/**", "!$test"]
          deny:
            - pkg: github.com/muster-sched/muster/federation/internal/admit
            - pkg: github.com/muster-sched/muster/federation/internal/reserve
            - pkg: github.com/muster-sched/muster/federation/internal/spec
            - pkg: github.com/muster-sched/muster/internal/podspec
            - pkg: k8s.io
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: take the time as an argument
        - pattern: ^(fmt\.(Print|Fprint|Scan|Fscan).*|print|println|timestamppb\.Now)$
          msg: do no I/O here
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: ^(federation|internal/(ability|bound|clock|device|fault|level|loop|podspec|protocol))/
      - linters: [forbidigo]
        path: bench_test\.go$
      - linters: [noctx]
        path: _test\.go$

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/muster-sched/muster]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
