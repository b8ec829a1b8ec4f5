PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --dist worksteal
FOR_TESTS := .venv/.tests .tools/azurite/.installed .tools/.programs
# Each process would otherwise compile DWA and the tests anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-console test-azure test-emulators test-all test-host test-dbt test-live faults soak lint docs zip bench

demo: .venv/.runs
	$(BIN)/dwa demo

test: $(FOR_TESTS)
	$(PYTEST) -m "not emulator and not browser" --ignore tests/hosting $(ARGS)

# The console and the pages of `dwa docs`, in Chromium.
test-console: $(FOR_TESTS) .tools/.browser
	$(PYTEST) -m "browser and not emulator" $(ARGS)

# The function app and cloud storage, on Azurite.
test-azure: $(FOR_TESTS)
	$(PYTEST) -m "not emulator and not browser" tests/hosting $(ARGS)

# Snowflake and Databricks, whose emulators are ten times slower than the real engines.
test-emulators: $(FOR_TESTS)
	$(PYTEST) -m emulator $(ARGS)

# All four, with every shared test on the emulators, which takes several times as long.
test-all: $(FOR_TESTS) .tools/.browser
	DWA_TEST_ALL=1 DWA_TEST_SEEDS=10 $(PYTEST) $(ARGS)

# The app in Microsoft's Python worker, as Flex Consumption has it: with a small disk and a read-only folder.
# Its files are too large to be kept in memory.
test-host: $(FOR_TESTS) .tools/worker/.installed
	TMPDIR=$${TMPDIR:-/tmp} $(BIN)/pytest tests/in_the_worker.py $(ARGS)

# Real dbt builds a model on what `dwa export dbt` writes.
test-dbt: $(FOR_TESTS) .tools/dbt/.installed
	$(BIN)/pytest tests/with_dbt.py $(ARGS)

# A failure after every single call, ten times the fuzzing, and a disk that really fills up.
faults: $(FOR_TESTS)
	DWA_TEST_ALL=1 DWA_TEST_SEEDS=100 $(PYTEST) tests/runtime/test_faults.py tests/deploy/test_migration.py tests/product/test_fuzz.py tests/full_disk.py $(ARGS)

soak: $(FOR_TESTS)
	$(BIN)/python -m tests.soak $(ARGS)

# The behaviour tests on your own server or account. They drop DWA's schemas there.
test-live: .venv/.tests
	@test -n "$$DWA_TEST_TARGET" || { echo "Set DWA_TEST_TARGET to a target, as in dwa.yaml."; exit 2; }
	$(BIN)/pytest -m live $(ARGS)

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.tests
	$(BIN)/python docs/generate.py

# For `az functionapp deployment source config-zip --build-remote true`.
zip:
	mkdir -p dist && git archive --output dist/dwa-function-app.zip HEAD dwa_core function_app.py host.json requirements.txt

bench: $(FOR_TESTS)
	$(BIN)/python -m benchmarks.peers --chart docs/images/speed.svg
	$(BIN)/python -m benchmarks.peers --postgres
	$(BIN)/python -m benchmarks.width
	$(BIN)/python -m benchmarks.snapshots
	$(BIN)/python -m benchmarks.formats
	$(BIN)/python -m benchmarks.extraction
	$(BIN)/python -m benchmarks.statements
	$(BIN)/python -m benchmarks.queues

.venv/.runs: requirements.txt pyproject.toml
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || $(call apt,python3-venv)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c requirements.txt -e .
	touch $@

.venv/.tests: requirements-dev.txt .venv/.runs
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

.tools/azurite/.installed:
	command -v npm || $(call apt,npm)
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund --loglevel error azurite@3.35.0
	touch $@

# Microsoft publishes its worker as a package for Python 3.13 and later.
.tools/worker/.installed: requirements.txt
	rm -rf $(@D)
	python3.13 -m venv $(@D) 2>/dev/null || { rm -rf $(@D) && \
		micromamba create --yes --quiet --override-channels --channel conda-forge --prefix $(CURDIR)/$(@D) python=3.13 pip; }
	$(@D)/bin/python -m pip install --quiet azure-functions-runtime==1.3.0 -r requirements.txt
	touch $@

# dbt pins other versions of DWA's libraries. Most of its files are never imported, so none is compiled.
.tools/dbt/.installed: benchmarks/tools/requirements-dbt.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r $<
	touch $@

# On Debian and Ubuntu these are installed. Elsewhere, put them on the PATH.
.tools/.programs: Makefile
	command -v initdb || ls /usr/lib/postgresql/*/bin/initdb || $(call apt,postgresql)
	PATH=$$PATH:/usr/sbin; command -v mariadbd && command -v mariadb-install-db || $(call apt,--no-install-recommends mariadb-server)
	test "$$(uname)" != Linux || /sbin/ldconfig -p | grep -q libltdl.so.7 || $(call apt,libltdl7 libgssapi-krb5-2)
	mkdir -p $(@D) && touch $@

.tools/.browser: Makefile
	command -v chromium-headless-shell || ! grep -qs '^ID=debian' /etc/os-release || $(call apt,chromium-headless-shell)
	command -v chromium-headless-shell || command -v chromium || command -v chromium-browser || command -v google-chrome || $(call apt,chromium)
	mkdir -p $(@D) && touch $@

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
apt = { $(SUDO) apt-get update -qq && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y $(1) >/dev/null; }
