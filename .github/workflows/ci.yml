name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      environments: ${{ steps.list.outputs.environments }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: python -m pip install tox==4.71.1
      - id: list
        run: |
          names=$(tox list --no-desc -d | jq -Rsc 'split("\n") - ["", "clean", "report"]')
          echo "environments=$names" >> "$GITHUB_OUTPUT"

  tox:
    name: ${{ matrix.env }}
    needs: list
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        env: ${{ fromJSON(needs.list.outputs.environments) }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install actionlint
        if: matrix.env == 'unit'
        run: |
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
      - run: python -m pip install tox==4.71.1
      - run: tox run -e ${{ matrix.env }}
      - name: Judge the targets in the matrix's profiles
        if: hashFiles('build/results/*.json') != ''
        run: tox run -e ${{ matrix.env }} --matrix
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.env }}
          path: build/results
          if-no-files-found: ignore

  page:
    needs: tox
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v8
        with:
          pattern: results-*
          path: build/results
          merge-multiple: true
      - run: python -m pip install tox==4.71.1
      - run: tox run -e report
      - run: cat build/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        with:
          name: conformance-matrix
          path: build/matrix.html
