name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    name: ${{ matrix.env }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        env:
          - lint
          - unit
          - examples
          - reference
          - torch
          - onnxruntime
          - onnxruntime-training
          - onnxscript
          - paddle
          - mxnet
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install actionlint
        if: matrix.env == 'unit'
        run: |
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
      - run: python -m pip install tox==4.71.1
      - run: tox run -e ${{ matrix.env }}
      - uses: actions/upload-artifact@v4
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
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: build/results
          merge-multiple: true
      - run: python -m pip install tox==4.71.1
      - run: tox run -e report
      - run: cat build/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: conformance-matrix
          path: build/matrix.html
