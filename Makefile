CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
TOOLS := .tools/.installed
BUILD := cargo build --locked --workspace --all-targets
export RUST_LIB_BACKTRACE := 0

.PHONY: demo sandbox test lint generate tools

# Tells unmoor's story on real control planes, and checks each step.
demo: $(TOOLS)
	$(BUILD)
	@$(or $(CARGO_TARGET_DIR),target)/debug/sandbox demo

# Leaves the demo's fleet running until Ctrl-C.
sandbox: $(TOOLS)
	$(BUILD)
	@$(or $(CARGO_TARGET_DIR),target)/debug/sandbox up

# Runs every test, or those whose names contain ONLY.
test: $(TOOLS)
	$(BUILD)
	cargo test --locked --workspace --all-targets -- $(ONLY)

lint: $(TOOLS)
	cargo fmt --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	.tools/bin/shellcheck .ci/run

# Writes config/crd and docs/commands.md from the Rust types.
generate:
	UNMOOR_GENERATE=1 cargo test --locked --workspace --all-targets -- the_generated

tools: $(TOOLS)

$(TOOLS): e2e/environment.yml
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first, for example with: brew install micromamba (see mamba.readthedocs.io)" >&2; exit 1; }
	rm -rf .tools
	"$(CONDA)" env create --quiet --yes --prefix "$(CURDIR)/.tools" --file $<
	touch $@
