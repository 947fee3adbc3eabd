# Save as .github/workflows/onnxlint.yml, and set the variable ONNXLINT_REPOSITORY to onnxlint's git address.
name: onnxlint
on: [push, pull_request]
permissions:
  contents: read
  security-events: write
jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "git+$ONNXLINT_REPOSITORY"
        env:
          ONNXLINT_REPOSITORY: ${{ vars.ONNXLINT_REPOSITORY }}
      - run: >
          onnxlint check exports
          --format sarif --output onnxlint.sarif
          --format markdown --output "$GITHUB_STEP_SUMMARY"
          --format github
      - if: ${{ !cancelled() && hashFiles('onnxlint.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: onnxlint.sarif
