# The spec is not declared, as the run's name already covers it.


rule train:
    input:
        planned(lambda inputs, run: inputs.training([run])),
    output:
        "results/runs/{run}/result.json",
        *when_deleting("results/runs/{run}/checkpoint.pt", directory("results/runs/{run}/clients")),
    log:
        "results/logs/train/{run}.log",
    conda:
        ENVIRONMENT
    threads: threads_of("train")
    resources:
        **resources_of("train"),
    params:
        command=command_of("train"),
    shell:
        "{params.command:q} --threads={threads} > {log:q} 2>&1"


# Short runs share a process, since starting one takes longer than they do. Small ones share a GPU.
rule train_batch:
    input:
        planned(Inputs.batch),
    output:
        touch("results/batches/{batch}.done"),
    log:
        "results/logs/train_batch/{batch}.log",
    conda:
        ENVIRONMENT
    threads: threads_of("batch")
    resources:
        **resources_of("batch"),
    params:
        command=command_of("batch"),
    shell:
        "{params.command:q} --threads={threads} > {log:q} 2>&1"


rule tune:
    input:
        planned(Inputs.search),
    output:
        "results/searches/{search}.txt",
        *when_deleting(directory("results/searches/{search}")),
    log:
        "results/logs/tune/{search}.log",
    conda:
        ENVIRONMENT
    threads: threads_of("tune")
    resources:
        **resources_of("tune"),
    params:
        command=command_of("tune"),
    shell:
        "{params.command:q} --threads={threads} > {log:q} 2>&1"
