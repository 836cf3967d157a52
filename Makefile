# Each target sets up what it needs in .venv, from the versions in requirements*.txt.
PYTHON ?= python3
NOTEBOOKS ?= $(sort $(wildcard tutorials/*.ipynb))
# The manual's pages, and the files that they link to.
MANUAL := README.md CHANGELOG.md CITATION.cff docs/*.md docs/images docs/reference docs/site.css \
	benchmarks/README.md tutorials/README.md tutorials/*.ipynb models/*.py guides/*.py \
	pyro_scholar/core/objective.py pyro_scholar/*/*/stopwords/README.md
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint docs tutorials refresh-tutorials typeset

demo: .venv/.installed
	$(BIN)/pyro-scholar demo -o demo --overwrite

# One thread for each worker: the tests' tensors are too small to share out.
test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes docs/reference from the code, and then builds build/site. GitHub wants a bar in a table's
# code escaped, and MkDocs would show the backslash.
docs: .venv/.installed-dev
	$(BIN)/python docs/generate.py
	rm -rf build/manual
	mkdir -p build/manual
	tar -c $(MANUAL) | tar -x -C build/manual
	perl -pi -e 's/\\\|/|/g' build/manual/docs/*.md
	$(BIN)/mkdocs build --strict

tutorials: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python tutorials/run.py $(NOTEBOOKS)

# Rewrites the stored outputs. Read the prose against them before committing.
refresh-tutorials: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python tutorials/run.py --refresh $(NOTEBOOKS)

# Compiles the LaTeX and renders the Word tables. It names the Debian packages that it lacks.
typeset: .venv/.installed
	$(BIN)/python benchmarks/typeset.py

# torch goes first, so that no other package chooses a build of it.
.venv/.installed: requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --constraint requirements.txt torch
	$(INSTALL) --requirement requirements.txt
	$(INSTALL) --no-deps --no-build-isolation --editable .
	touch $@

.venv/.installed-dev: .venv/.installed requirements-dev.txt
	$(INSTALL) --requirement requirements-dev.txt
	touch $@
