# `make docs` builds the manual into site/. manual/hook.py adds the README and the reference.
site_name: fedcore
strict: true
hooks: [manual/hook.py]
plugins: [search, offline] # the site also works when index.html is opened as a file
extra_css: [assets/tables.css]
extra:
  polyfills: [assets/iframe-worker.js]

theme:
  name: material
  font: false # web fonts would need a network
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

# Strict mode turns each of these warnings into a failure.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - attr_list
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that GitHub makes, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Home: index.md
  - Getting started:
      - tutorial.md
      - own-data.md
      - using-a-model.md
  - Running experiments:
      - runs.md
      - workflow.md
      - tables-and-figures.md
      - cluster.md
      - gpu.md
  - What is implemented:
      - methods.md
      - personalisation.md
      - trust.md
      - privacy.md
      - reasoning.md
      - datasets.md
  - Results:
      - reproduction.md
      - replay.md
      - results.md
      - performance.md
  - Extending:
      - extending.md
      - hooks.md
      - architecture.md
  - Reference:
      - reference/components.md
      - reference/config.md
      - reference/plugin.md
      - formats.md
