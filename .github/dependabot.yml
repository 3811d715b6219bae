version: 2
updates:
  # test/tools builds against the main module, so one pull request updates both.
  - package-ecosystem: gomod
    directories: [/, /test/tools]
    schedule:
      interval: weekly
    groups:
      # The Kubernetes libraries work together only at one release.
      kubernetes:
        patterns: [k8s.io/*, sigs.k8s.io/*]
      others:
        patterns: ["*"]
        exclude-patterns: [k8s.io/*, sigs.k8s.io/*]

  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: weekly
    groups:
      actions:
        patterns: ["*"]
