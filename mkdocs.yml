site_name: elliptic-loss
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - Ways in: [pytorch.md, estimators.md, command.md, images.md, export.md]
  - Real data: [features.md, labels.md, groups.md]
  - Deciding: [choosing.md, methods.md, benchmarks.md]
  - Knowing the error: [landscape.md, shift.md, audit.md, reports.md, reasons.md]
  - Reference: [files.md, columns.md, image-files.md, limits.md, formats.md, api.md]
markdown_extensions: [tables, pymdownx.superfences]
validation:
  omitted_files: warn
  anchors: warn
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
            show_bases: false
            separate_signature: true
            heading_level: 3
            inherited_members: true
