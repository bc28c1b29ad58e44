# For .github/workflows/. Each cluster is a helmfile environment, and has two GitHub environments with a secret KUBECONFIG:
# NAME-read-only for the plan, and NAME, limited to the branch main, for the deploy.
name: Platform
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
concurrency: platform-${{ github.ref }}
defaults:
  run:
    shell: bash -leo pipefail {0}

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        cluster: [staging, production-eu, production-us]
    environment: ${{ matrix.cluster }}-read-only
    env: &variables
      KUBECONFIG: /tmp/kubeconfig
      SHIPSTEP_ENVIRONMENT: ${{ matrix.cluster }}
      # Put here the version that your clusters run before their first module, or delete this if you have no modules.
      SHIPSTEP_FROM: 1.0.0
    steps:
      - &checkout
        uses: actions/checkout@v4
      - &tools
        uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: platform
          create-args: nodejs=24 helmfile=1.5.2 kubernetes-helm=4.2.0
      - &install
        run: npm ci
      - &connect
        run: umask 077 && printenv CONTENT > "$KUBECONFIG"
        env:
          CONTENT: ${{ secrets.KUBECONFIG }}
      - run: node_modules/.bin/shipstep plan --read-only --changed-only -o markdown | tee -a "$GITHUB_STEP_SUMMARY"

  staging:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    strategy:
      matrix:
        cluster: [staging]
    environment: ${{ matrix.cluster }}
    env: *variables
    steps: &deploy
      - *checkout
      - *tools
      - *install
      - *connect
      # A rollback takes an `undo` in each step of a module, or --accept no-undo.
      - run: node_modules/.bin/shipstep up --or-sync --changed-only --rollback-on-failure
      # A run excuses what was broken before it, and that must not be promoted either.
      - run: node_modules/.bin/shipstep verify

  production:
    needs: staging
    runs-on: ubuntu-latest
    strategy:
      # One at a time, so that a failure stops the rest and interrupts none.
      max-parallel: 1
      matrix:
        cluster: [production-eu, production-us]
    environment: ${{ matrix.cluster }}
    env: *variables
    steps: *deploy
