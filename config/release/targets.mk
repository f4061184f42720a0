# The image, and the steps of a release. docs/releasing.md says how the workflow runs them.

VERSION = $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
ARCHITECTURE := $(shell uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
DIST := $(TARGET)/dist
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

.PHONY: static image check-version release-files publish $(PLATFORMS:%=binary-%) $(PLATFORMS:%=archive-%)

binary-linux-amd64 binary-linux-arm64: $(RELEASE_TOOLS)
$(PLATFORMS:%=binary-%): binary-%:
	config/release/build.sh $* $(TARGET)/bin/$*/unmoor

# A Linux binary for this machine's processor that needs no shared library.
static: binary-linux-$(ARCHITECTURE)
	mkdir -p $(TARGET)/static && cp $(TARGET)/bin/linux-$(ARCHITECTURE)/unmoor $(TARGET)/static/unmoor

# The image for this machine's processor, as an OCI layout and as an archive of that.
image: static $(TOOLS)
	config/image/assemble.sh $(TARGET)/static/unmoor $(ARCHITECTURE) $(VERSION) $(TARGET)/image
	tar -cf $(TARGET)/unmoor-image.tar -C $(TARGET)/image blobs index.json oci-layout
	@echo "Wrote $(TARGET)/image and $(TARGET)/unmoor-image.tar"

# Fails unless TAG, the crates, the chart and the changelog name one version.
check-version:
	@config/release/check-version.sh "$(TAG)" $(VERSION)

$(PLATFORMS:%=archive-%): archive-%: binary-%
	mkdir -p $(DIST) && cp LICENSE $(TARGET)/bin/$*/
	COPYFILE_DISABLE=1 tar -czf $(DIST)/unmoor-$(VERSION)-$*.tar.gz -C $(TARGET)/bin/$* unmoor LICENSE

# Writes an SBOM for each archive in DIST, the krew manifest and the checksums. URL is the project's page on GitHub.
release-files: $(RELEASE_TOOLS)
	config/release/describe.sh $(DIST) $(VERSION) "$(URL)"

# Pushes the image of the Linux archives in DIST to REGISTRY/unmoor, and the chart to REGISTRY/charts/unmoor.
publish: $(TOOLS)
	config/release/publish.sh $(DIST) $(VERSION) "$(REGISTRY)"
