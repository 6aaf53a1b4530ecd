- id: pipevet
  name: pipevet
  description: Checks that the training jobs that a commit changes would start, and would not hang.
  entry: pipevet check --each
  language: python
  files: '(^|/)(pre)?train[^/]*\.(sh|slurm|sbatch|toml|ya?ml)$'
  require_serial: true
