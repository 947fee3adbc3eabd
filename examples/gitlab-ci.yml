# Add to .gitlab-ci.yml, and set the variable ONNXLINT_REPOSITORY to onnxlint's git address.
onnxlint:
  image: python:3.12
  script:
    - pip install "git+$ONNXLINT_REPOSITORY"
    - >
      onnxlint check exports
      --format junit --output onnxlint.xml
      --format html --output onnxlint.html
      --format text
  artifacts:
    when: always
    paths: [onnxlint.html]
    reports:
      junit: onnxlint.xml
