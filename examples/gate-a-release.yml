# Gates a model release with align-eval, and posts the report on the pull request.
# Copy it to .github/workflows/ in the model's repository. It has been checked with actionlint, and has never run on GitHub.
#
# The repository holds:
#   requirements.txt   align-eval, pinned to the version that scored the baseline
#   model/             the candidate, as sentence-transformers saves it, in Git LFS
#   baseline/          align-eval --model st:./model --tasks quick --output-path baseline && gzip baseline/*.jsonl
name: Gate a release

on:
  pull_request:

permissions:
  contents: read

env:
  MODEL: st:./model
  TASKS: quick

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
          persist-credentials: false
      # The baseline is the target branch's, so a pull request that renews it is still held to the last release.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: released
          sparse-checkout: baseline
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install -r requirements.txt
      - name: Score the candidate
        run: align-eval --model "$MODEL" --tasks "$TASKS" --output-path "$RUNNER_TEMP/candidate"
      - name: Compare it with the baseline
        run: align-eval compare released/baseline "$RUNNER_TEMP/candidate" --explain --markdown "$RUNNER_TEMP/gate.md"
      - name: Show the report in the run's summary
        if: ${{ !cancelled() }}
        run: |
          if [ ! -f "$RUNNER_TEMP/gate.md" ]; then
            printf '### The gate gave no verdict\n\nScoring failed, or the runs are not comparable. The log says why.\n' > "$RUNNER_TEMP/gate.md"
          fi
          cat "$RUNNER_TEMP/gate.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ runner.temp }}/gate.md

  # Only this job may write, and it runs nothing from the pull request. A fork's token cannot comment.
  comment:
    needs: gate
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: report
      # The report names models, tasks and items. It is passed as a file, so the shell never reads it.
      - run: gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file gate.md
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
