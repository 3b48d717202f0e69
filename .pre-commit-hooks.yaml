- id: accelres-check
  name: accelres check
  description: Validate PyTorch requirements and locks, offline.
  entry: accelres check
  language: python
  require_serial: true
  files: &requirements_and_locks |
    (?x)(^|/)(
      [^/]*requirements[^/]*\.(txt|in|lock)
      | requirements/[^/]+\.(txt|in)
      | [^/]*constraints[^/]*\.(txt|in)
      | pyproject\.toml
      | pylock(\.[^/]+)?\.toml
    )$

- id: accelres-lock
  name: accelres lock
  description: Relock the locks whose requirements changed, each for the target that it records.
  entry: accelres lock --changed
  language: python
  require_serial: true
  files: *requirements_and_locks
