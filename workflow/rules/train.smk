# The spec and the checkpoint are not declared: the run's name already covers the spec, and
# Snakemake would delete a declared checkpoint before the retry that needs it.


rule train:
    input:
        lambda wildcards: PLAN.training_inputs([wildcards.run]),
    output:
        "results/runs/{run}/result.json",
    log:
        "results/logs/train/{run}.log",
    threads: PLAN.settings.threads
    resources:
        **TRAINING_RESOURCES,
    shell:
        "{FEDCORE} step train {wildcards.run} {ENGINE} --threads {threads} {DATA} > {log:q} 2>&1"


# Short runs share a process, since starting torch takes longer than they do.
rule train_batch:
    input:
        lambda wildcards: PLAN.batch_inputs(wildcards.batch),
    output:
        touch("results/batches/{batch}.done"),
    log:
        "results/logs/train_batch/{batch}.log",
    threads: PLAN.settings.threads
    resources:
        **TRAINING_RESOURCES,
    shell:
        "{FEDCORE} step batch {wildcards.batch} {ENGINE} --threads {threads} {DATA} 2> {log:q}"


rule tune:
    input:
        lambda wildcards: PLAN.search_inputs(wildcards.search),
    output:
        "results/searches/{search}.txt",
    log:
        "results/logs/tune/{search}.log",
    threads: PLAN.settings.threads
    resources:
        **TRAINING_RESOURCES,
    shell:
        "{FEDCORE} step tune {wildcards.search} {ENGINE} --threads {threads} {DATA} > {log:q} 2>&1"
