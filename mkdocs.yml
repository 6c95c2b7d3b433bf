# `mkdocs serve` shows the manual, and `make lint` builds it with --strict.
site_name: pykueue
site_description: Queues Kubernetes workloads against shared quota. A drop-in for Kueue.
site_dir: site

# The hook turns each file that a page links to outside docs/ into a page under repository/.
hooks: [docs/repository_links.py]
exclude_docs: |
  /repository_links.py
  __pycache__/

nav:
  - Start:
      - index.md
      - tutorial.md
      - concepts.md
      - sandbox.md
  - Run a cluster:
      - install.md
      - configuration.md
      - operations.md
      - monitoring.md
      - troubleshooting.md
  - Queue work:
      - job-kinds.md
      - trainjob.md
      - elastic.md
      - serving.md
      - sharing.md
      - reservations.md
      - topology.md
      - autoscaling.md
      - devices.md
      - live-pods.md
      - commands.md
      - why.md
      - planning.md
      - simulate.md
  - Reference:
      - lifecycle.md
      - promises.md
      - api.md
      - compatibility.md
      - performance.md
      - repository/CHANGELOG.md
      - repository/SECURITY.md
  - Contribute:
      - repository/CONTRIBUTING.md
      - architecture.md
      - simulator.md
      - development.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The reader's own fonts are used, so none are fetched.
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - toc:
      permalink: true
      # Anchors are spelt as on GitHub, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format
