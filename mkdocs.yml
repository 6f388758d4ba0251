site_name: idiomgrid
use_directory_urls: false
# The theme brings its own fonts and search. Only its highlighter would come from the network.
theme:
  name: readthedocs
  highlightjs: false
extra_css: [docs/site.css]
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/write_site.py]
watch: [README.md, CHANGELOG.md, CREDITS.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [platform]
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            show_signature_annotations: true

# Paths start from the repository's root, as docs/write_site.py arranges.
nav:
  - Start:
      - Overview: README.md
      - docs/tutorial.md
      - docs/glossary.md
  - Run it:
      - docs/using.md
      - docs/models.md
      - docs/clusters.md
      - docs/deploying.md
  - Bring data:
      - docs/data.md
      - docs/suite.md
      - docs/choice.md
      - docs/literal-trap.md
  - Read a result:
      - docs/metrics.md
      - docs/judges.md
      - docs/statistics.md
      - docs/reports.md
  - Know the methods:
      - docs/method.md
      - docs/admire.md
      - docs/results.md
      - docs/speed.md
  - Change it:
      - docs/extending.md
      - docs/architecture.md
  - Reference:
      - docs/commands.md
      - docs/settings.md
      - docs/python.md
      - CHANGELOG.md
      - CREDITS.md
