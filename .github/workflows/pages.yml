name: Publish the leaderboard and the manual

on:
  push:
    branches: [main]
    paths: ["README.md", "docs/**", "mkdocs.yml", "leaderboard/**", "align_eval/leaderboard/**", ".github/workflows/pages.yml"]
  workflow_dispatch:

permissions:
  contents: read

concurrency: pages

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install . "mkdocs<2"
      - run: mkdocs build  # first, since the board links to a manual that lies beside it
      - run: align-eval leaderboard leaderboard/results --format html --output-path site
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
