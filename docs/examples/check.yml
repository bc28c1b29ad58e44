# For .github/workflows/.
name: Manifests
on: pull_request
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: npm ci
      - run: node_modules/.bin/shipstep check deploy/ --against-ref origin/main -o github
      - if: ${{ !cancelled() }}
        run: node_modules/.bin/shipstep check deploy/ --against-ref origin/main -o markdown >> "$GITHUB_STEP_SUMMARY"
