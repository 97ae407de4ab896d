# snakemake --profile slurm all
# The account, partition and GPUs are in config/config.yaml; memory and time are in the preset.
executor: slurm
jobs: 50
retries: 2
slurm-requeue: true
latency-wait: 30
