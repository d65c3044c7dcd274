site_name: blindspot_pp
theme: readthedocs
nav:
  - Start: index.md
  - Labels:
      - Aggregating labels: aggregation.md
      - Auditing: audit.md
      - Features and predictions: features.md
      - Ratings and comparisons: scales.md
      - Choosing a method: choosing.md
      - The models: models.md
      - The Bayesian model: bayes.md
      - Working with a result: results.md
      - The HTML report: report.md
      - Files and formats: formats.md
      - Scaling: scaling.md
      - Coming from other tools: migrating.md
  - Agents:
      - Guarding your agent: detector.md
      - Blind spots, stage by stage: blind-spots.md
      - Imperfect teachers: teachers.md
  - Reference:
      - Benchmarks: benchmarks.md
      - Reproduction: reproduction.md
      - API: api.md
      - Architecture: architecture.md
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
            heading_level: 3
            inherited_members: true
            docstring_options: {warnings: false}
