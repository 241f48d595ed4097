site_name: l2l
strict: true
use_directory_urls: false  # so that the pages open from disk
theme:
  name: readthedocs
  highlightjs: false
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {warn_missing_types: false}
            members: false
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Home: index.md
  - Start: [install.md, tutorial.md, concepts.md]
  - Use an optimizer: [pytorch.md, jax.md, keras.md]
  - Train your own: [from_scratch.md, problems.md, nets.md, training.md, evaluation.md, sweeps.md, scale.md, algorithmic.md]
  - Publish: [inspecting.md, reproducing.md]
  - Figures: [benchmark.md, results.md, speed.md]
  - Reference:
      - reference/l2l.md
      - reference/nets.md
      - reference/sweep.md
      - reference/problems.md
      - reference/algorithmic.md
      - formats.md
  - Project: [original.md, changelog.md, architecture.md]
