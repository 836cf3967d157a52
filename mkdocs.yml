# `make docs` builds the site. It copies the pages and the files that they link to into
# build/manual, in the repository's own layout, so that one set of links serves both.
site_name: pyro-scholar
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another site
extra_css:
  - docs/site.css
validation:
  anchors: warn
not_in_nav: |
  /pyro_scholar/
nav:
  - Home: README.md
  - Paths:
      - docs/analyse.md
      - docs/write-a-model.md
      - docs/teach.md
      - tutorials/README.md
  - Analysing:
      - docs/input.md
      - docs/formulas.md
      - docs/topics.md
      - docs/effects.md
      - docs/report.md
      - docs/labels.md
      - docs/embeddings.md
      - docs/updating.md
      - docs/large-corpora.md
  - Modelling:
      - docs/gallery.md
      - docs/writing-models.md
      - docs/training.md
      - docs/posterior.md
      - docs/checking.md
  - Reference:
      - API: docs/reference/api.md
      - docs/reference/commands.md
      - docs/terms.md
      - docs/limits.md
      - docs/format.md
      - docs/stm.md
      - docs/legacy.md
  - Project:
      - docs/benchmarks.md
      - Running the benchmarks: benchmarks/README.md
      - CHANGELOG.md
      - docs/architecture.md
