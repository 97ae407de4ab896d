# Any key can be overridden for one call: snakemake --config preset=paper

# What runs: demo (embedded data, minutes), laptop (real data, smaller budgets), paper (as published)
# or rehearsal (each part of paper once, for two steps).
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
replay: false # True follows each paper's code, and writes tables/<study>_as_published.tex

# A folder with one subfolder for each dataset that you already have; null takes $FEDCORE_DATA.
# It is never written to. Other datasets are downloaded into resources/.
data_dir: null

brief: false # True hides what Snakemake says of each job, and keeps progress, warnings and failures
threads: 1 # CPU threads for each training job
trainer: auto # or force a back end, such as plain (docs/performance.md)
state_mb: 512 # RAM for the clients' own state in a job; the rest goes to disk
tensorboard: false # True logs each run to results/runs/<run>/tensorboard/
keep_models: true # False drops each run's final model, which no table needs and `fedcore export` does

device: auto # auto trains short runs on the CPU and the others on a GPU; cpu and cuda force one
runs_per_gpu: 4 # small runs that share one GPU at the same time
runs_per_job: null # null takes the preset's, or else gathers short runs by their expected time

# What a job asks of Slurm (docs/cluster.md). Time and memory are worked out from its runs.
gpus: 1 # at most, for each job; 0 for a cluster without GPUs
max_runtime: null # minutes; null is a day, or the partition's limit if that is lower
slurm_account: null
slurm_partition: null
slurm_gres: null # such as gpu:a100:1, for a site that wants --gres in place of --gpus
slurm_gpu_model: null # such as a100, for --gpus=a100:1
slurm_constraint: null
slurm_qos: null
slurm_extra: null # further options of sbatch, such as "--mail-type=FAIL --nice=10"
slurm_cpu_jobs: {} # other values for jobs without a GPU, such as {slurm_partition: cpu}
prepare_in_jobs: true # False decodes even large datasets where Snakemake runs
