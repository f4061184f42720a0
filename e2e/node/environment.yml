# What a node needs beyond e2e/environment.yml. `make test-node` installs it into .tools/node.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - coredns=1.8.4
  - cni-plugins=1.3.0
