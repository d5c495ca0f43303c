site_name: align-eval
site_dir: site/manual
strict: true
theme:
  name: readthedocs
  highlightjs: false
hooks: [tools/manual_files.py]
markdown_extensions: [tables, fenced_code]
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - Guide:
      - docs/running.md
      - docs/models.md
      - docs/your-data.md
      - docs/ratings-to-figure.md
      - docs/reading-times.md
      - docs/leaderboard.md
      - docs/training.md
      - docs/regression-tests.md
      - docs/plugins.md
      - docs/building-stimuli.md
      - docs/scale.md
  - Reference:
      - docs/glossary.md
      - docs/limits.md
      - docs/human.md
      - docs/tasks.md
      - docs/stimuli.md
      - docs/languages.md
      - docs/metrics.md
      - docs/statistics.md
      - docs/commands.md
      - docs/python.md
      - docs/results.md
      - docs/architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
  - Replication:
      - docs/concepts-paper.md
      - docs/confounds.md
      - docs/alignment-paper.md
  - Published results: leaderboard/README.md
