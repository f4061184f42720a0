# The programs that make a release. The targets that need them install them into .tools/release.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - zig=0.15.2
  - syft=1.44.0
