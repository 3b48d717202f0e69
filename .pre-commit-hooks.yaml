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
  description: Bring the lock up to date with its requirements, for the target that it records.
  entry: accelres lock
  language: python
  pass_filenames: false
  files: *requirements_and_locks
