# snakemake --profile slurm all
# The site's account, partition, GPUs and time limit go into config/config.yaml.
executor: slurm
jobs: 50
retries: 2
slurm-requeue: true
latency-wait: 30
