# Runs the evals on four machines, and reports on them as one run.
name: evals
on: workflow_dispatch
env:
  SEVRO_RUN: ci-${{ github.run_id }}
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: |
          sudo apt-get update && sudo apt-get install -y bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          npm install -g @anthropic-ai/claude-code@2.1.358
      - run: go test -timeout 0 ./evals/...
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          SEVRO_HOST: claude:${{ vars.MODEL }}
          SEVRO_SHARD: ${{ matrix.shard }}/4
          SEVRO_BUDGET: 20m-tokens
          SEVRO_RESULTS: ${{ runner.temp }}/results
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-${{ matrix.shard }}
          path: ${{ runner.temp }}/results
          overwrite: true
  report:
    needs: shard
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: actions/download-artifact@v5
        with:
          pattern: results-*
          merge-multiple: true
          path: .sevro/results
      - run: go tool sevro report "$SEVRO_RUN" --format markdown >>"$GITHUB_STEP_SUMMARY"
