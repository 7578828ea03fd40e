site_name: Hornbeam
theme:
  name: material
  font: false
  palette:
    primary: green
nav:
  - Getting started: index.md
  - Guides:
      - A rare event, from file to SQL: guides/rare-event.md
      - A tree sum, and its scorecard: guides/scorecard.md
      - Costs, cut-offs and reasons: guides/decisions.md
      - Rates and amounts: guides/rates.md
      - A time to an event: guides/survival.md
      - Steering and editing: guides/steering.md
      - The workbench: guides/workbench.md
      - Missing values: guides/missing-values.md
      - The best tree of a given size: guides/best-tree.md
      - From entropy to pruning: guides/tutorial.md
      - Tables larger than memory: guides/dask.md
      - Coming from scikit-learn: guides/from-scikit-learn.md
      - Coming from rpart: guides/from-rpart.md
      - Coming from SPSS: guides/from-spss.md
      - Coming from Weka: guides/from-weka.md
  - Reference:
      - The command line: reference/command-line.md
      - Tables and files: reference/tables.md
      - Settings: reference/settings.md
      - Reading a tree: reference/reading.md
      - Estimates and scores: reference/estimate.md
      - The report, and drift: reference/report.md
      - Exports: reference/exports.md
      - The model file: reference/model-file.md
      - Limits: reference/limits.md
      - The Python API: reference/api.md
  - How it works:
      - Choosing a model: how-it-works/ensembles.md
      - The algorithms: how-it-works/algorithms.md
      - The default tree: how-it-works/default-tree.md
      - Tree sums: how-it-works/tree-sums.md
      - Evidence: how-it-works/evidence.md
      - Accuracy: how-it-works/accuracy.md
      - Speed: how-it-works/speed.md
      - Fitting on a cluster: how-it-works/cluster.md
markdown_extensions:
  - pymdownx.superfences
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
            heading_level: 3
exclude_docs: "*.py"
