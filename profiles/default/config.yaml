# Snakemake applies this to every call, and it outranks --profile: share no key with slurm/.
cores: all
scheduler: greedy
keep-going: true
rerun-incomplete: true
show-failed-logs: true
# A run's name covers its spec and a manifest covers each table, so file times say the rest.
rerun-triggers: [mtime]
