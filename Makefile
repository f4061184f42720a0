CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
TOOLS := .tools/.installed
NODE_TOOLS := .tools/node/.installed
RELEASE_TOOLS := .tools/release/.installed
BUILD := cargo build --locked --workspace --all-targets
TEST := cargo test --locked --workspace
MODEL_TESTS := cargo test --locked --profile soak -p unmoor-tests --lib --
OPTIMISED := --config profile.dev.opt-level=1
TARGET := $(or $(CARGO_TARGET_DIR),target)
# The commit whose stored objects today's controller must take over.
RELEASED := ea58a1b
export RUST_LIB_BACKTRACE := 0

.PHONY: demo sandbox bench real-charts test released soak soak-faults soak-manifests soak-simulation soak-fuzz soak-mutants lint generate tools test-node test-packages

# Runs the demo on real control planes, and checks each step.
demo: $(TOOLS)
	$(BUILD)
	@$(TARGET)/debug/sandbox demo

# Leaves the demo's fleet running until Ctrl-C.
sandbox: $(TOOLS)
	$(BUILD)
	@$(TARGET)/debug/sandbox up

# Times the image's binary beside a bare client and a shell hook. CLUSTERS=1000 is the full size.
bench: $(TOOLS) static
	$(BUILD)
	@UNMOOR_E2E_BINARY=$(abspath $(TARGET))/static/unmoor $(TARGET)/debug/bench --output $(TARGET)/bench

# Removes each chart in the folder CHARTS on the real HELM_CONTROLLER, and prints a table. ONLY picks charts by name.
real-charts: $(TOOLS)
	$(BUILD)
	@$(TARGET)/debug/real-charts

# Runs every test, or those whose names contain ONLY. The unit tests use the time in which the sandboxes wait.
test: $(TOOLS) released
	$(BUILD)
	nice $(TEST) --lib --bins -- $(ONLY) >$(TARGET)/unit-tests.log 2>&1 & \
	$(TEST) --test '*' -- $(ONLY); status=$$?; \
	wait $$! || status=1; cat $(TARGET)/unit-tests.log; exit $$status

# Builds the last release from the Git history, once, for the test of an upgrade.
released: $(TARGET)/released/$(RELEASED)

$(TARGET)/released/$(RELEASED):
	rm -rf $(@D) && mkdir -p $(@D)/source
	git archive --output $(@D)/source.tar $(RELEASED) && tar -xf $(@D)/source.tar -C $(@D)/source
	cd $(@D)/source && CARGO_TARGET_DIR=target cargo build --locked --bin unmoor --config 'profile.dev.package."*".opt-level=0'
	mv $(@D)/source/target/debug/unmoor $(@D) && rm -rf $(@D)/source $(@D)/source.tar
	touch $@

# The long searches for broken promises, of which `make test` runs a sample. ONLY picks faults or mutants by name.
soak: soak-simulation soak-fuzz soak-faults soak-manifests soak-mutants

soak-simulation:
	HISTORIES=$(or $(HISTORIES),0..100000) $(MODEL_TESTS) simulation

soak-fuzz:
	PROPTEST_CASES=200000 $(MODEL_TESTS) fuzz

soak-faults: $(TOOLS)
	cargo build --locked --workspace $(OPTIMISED) --bin unmoor --bin flux-stand-in --test faults
	UNMOOR_SOAK=1 cargo test --locked --workspace --test faults $(OPTIMISED) -- $(ONLY)

soak-manifests: $(TOOLS)
	$(BUILD)
	UNMOOR_SOAK=1 $(TEST) --test scenarios -- manifests::

soak-mutants:
	cargo install --locked --root $(TARGET)/mutants cargo-mutants@27.1.0
	$(TARGET)/mutants/bin/cargo-mutants mutants --workspace --list --json $(if $(ONLY),--re '$(ONLY)') >$(TARGET)/mutants/list.json
	$(BUILD)
	@$(TARGET)/debug/mutants --output $(TARGET)/mutants $(TARGET)/mutants/list.json

lint: $(TOOLS)
	cargo fmt --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo run --locked --quiet -p unmoor-lint -- crates e2e
	.tools/bin/shellcheck .ci/run $$(find config e2e -name "*.sh")
	.tools/bin/actionlint .github/workflows/*.yml
	.tools/bin/cargo-deny --log-level error check licenses bans
	.tools/bin/helm lint --quiet --strict --set image.repository=unmoor charts/unmoor

# Writes the CRDs and docs/reference/{commands,fields}.md from the Rust types, and the rest of config from the chart.
generate: $(TOOLS)
	UNMOOR_GENERATE=1 cargo test --locked --workspace --all-targets -- the_generated

# Runs unmoor and addons in Pods, on real nodes in namespaces of their own. ONLY picks tests by name.
test-node:
	@tar --create --files-from /dev/null | e2e/node/confine.sh true
	$(MAKE) $(NODE_TOOLS)
	@tar --create --directory .tools/node debian | e2e/node/confine.sh sh -c "$$(cat e2e/node/probe-nftables.sh)"
	$(MAKE) image $(TARGET)/released-image/$(RELEASED)
	$(BUILD)
	@$(TARGET)/debug/node-tests $(ONLY)

# The last release's chart, and the image that its own `make image` writes. The tests do not need it optimised.
$(TARGET)/released-image/$(RELEASED): | $(TOOLS)
	rm -rf $(@D) && mkdir -p $(@D)/source $(@D)/image
	git archive --output $(@D)/source.tar $(RELEASED) && tar -xf $(@D)/source.tar -C $(@D)/source
	ln -s $(CURDIR)/.tools $(@D)/source/.tools
	CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off \
	  $(MAKE) -C $(@D)/source --assume-old=$(TOOLS) image CARGO_TARGET_DIR=target
	tar -xf $(@D)/source/target/unmoor-image.tar -C $(@D)/image
	mv $(@D)/source/charts/unmoor $(@D)/chart && rm -rf $(@D)/source $(@D)/source.tar
	touch $@

# Tries each way in which unmoor is installed. It builds everything several times, so CI leaves it out.
test-packages: $(TOOLS)
	e2e/packages.sh

include config/release/targets.mk

tools: $(TOOLS)

# Installs the conda environment that is a rule's first prerequisite.
define install-environment
@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first, for example with: brew install micromamba (see mamba.readthedocs.io)" >&2; exit 1; }
rm -rf $(@D)
"$(CONDA)" env create --quiet --yes --prefix "$(CURDIR)/$(@D)" --file $<
endef

$(TOOLS): e2e/environment.yml
	$(install-environment)
	touch $@

$(NODE_TOOLS): e2e/node/environment.yml e2e/node/unpack.sh $(TOOLS)
	$(install-environment)
	e2e/node/unpack.sh $(@D)/debian
	touch $@

$(RELEASE_TOOLS): config/release/environment.yml $(TOOLS)
	$(install-environment)
	touch $@
