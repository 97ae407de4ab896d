# Any key can be overridden for one call: snakemake --config preset=paper

# What runs: demo (embedded data, minutes), laptop (real data, smaller budgets) or paper (as published).
preset: demo

studies: null # names from config/studies/, or paths of YAML files; null is all of config/studies/
plugins: null # Python files with components of your own, for every study

# Each narrows every study to these names: snakemake --config datasets=usps methods=fedavg,ditto
datasets: null
methods: null
aggregators: null
attacks: null
seeds: null # such as [0, 1, 2]; null takes the study's or the preset's
partial: false # True trains nothing, and builds tables from the runs that are done

# A folder with one subfolder for each dataset that you already have; null takes $FEDCORE_DATA.
# It is never written to. Other datasets are downloaded into resources/.
data_dir: null

threads: 1 # CPU threads for each training job
trainer: auto # or force a path: plain, cohort or fused (docs/performance.md)
state_mb: 512 # RAM for the clients' own state in a job; the rest goes to disk
tensorboard: false # True logs each run to results/runs/<run>/tensorboard/

# What a training job asks of Slurm.
runs_per_job: null # short runs may share a job and its GPU; null takes the preset's
gpus: 1 # 0 for a cluster without GPUs
slurm_account: null
slurm_partition: null
