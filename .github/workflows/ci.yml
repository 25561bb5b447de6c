name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Make the README's links work on PyPI
        run: bash .ci/absolute-links "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_SHA" README.md
      - run: bash .ci/run
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: dist
