site_name: recpfn
site_description: Recommendation with no training.
strict: true
theme:
  name: material
  font: false
  features: [content.code.copy]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
            heading_level: 2
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
validation:
  anchors: warn
nav:
  - index.md
  - Tutorials: [guide.md, fashion.md]
  - Using it: [input.md, defaults.md, questions.md, rules.md, evaluation.md, stack.md, experiments.md, deployment.md, storefront.md, shops.md, large-logs.md]
  - Reference: [reference.md, api.md]
  - Research: [method.md, pretraining.md, benchmarks.md, reproduction.md, logs.md]
