CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
TOOLS := .tools/.installed
BUILD := cargo build --locked --workspace --all-targets
TARGET := $(or $(CARGO_TARGET_DIR),target)
HOST = $(shell rustc --print host-tuple)
export RUST_LIB_BACKTRACE := 0

.PHONY: demo sandbox test lint generate tools static image test-packages

# Tells unmoor's story on real control planes, and checks each step.
demo: $(TOOLS)
	$(BUILD)
	@$(TARGET)/debug/sandbox demo

# Leaves the demo's fleet running until Ctrl-C.
sandbox: $(TOOLS)
	$(BUILD)
	@$(TARGET)/debug/sandbox up

# Runs every test, or those whose names contain ONLY.
test: $(TOOLS)
	$(BUILD)
	cargo test --locked --workspace --all-targets -- $(ONLY)

lint: $(TOOLS)
	cargo fmt --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	.tools/bin/shellcheck .ci/run config/image/assemble.sh e2e/packages.sh
	.tools/bin/actionlint .github/workflows/ci.yml
	.tools/bin/cargo-deny --log-level error check licenses bans
	.tools/bin/helm lint --quiet --strict --set image.repository=unmoor charts/unmoor

# Writes the CRDs and docs/commands.md from the Rust types, and the rest of config from the chart.
generate: $(TOOLS)
	UNMOOR_GENERATE=1 cargo test --locked --workspace --all-targets -- the_generated

# A release binary that needs no shared library.
static:
	RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --target $(HOST) -p unmoor
	install -D $(TARGET)/$(HOST)/release/unmoor $(TARGET)/static/unmoor

image: static $(TOOLS)
	config/image/assemble.sh $(TARGET)/static/unmoor $(TARGET)/unmoor-image.tar

# Tries each way in which unmoor is installed. It builds everything twice more, so CI leaves it out.
test-packages: image
	e2e/packages.sh $(TARGET)/unmoor-image.tar

tools: $(TOOLS)

$(TOOLS): e2e/environment.yml
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first, for example with: brew install micromamba (see mamba.readthedocs.io)" >&2; exit 1; }
	rm -rf .tools
	"$(CONDA)" env create --quiet --yes --prefix "$(CURDIR)/.tools" --file $<
	touch $@
