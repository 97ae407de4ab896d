# These rules run where Snakemake does, as compute nodes often have no internet.


rule data:
    input:
        lambda wildcards: PLAN.offline_inputs(),
    localrule: True


rule download:
    output:
        "resources/sources/{dataset}.txt",
    log:
        "results/logs/download/{dataset}.log",
    localrule: True
    params:
        dataset=lambda wildcards: PLAN.described(wildcards.dataset),
    shell:
        "{FEDCORE} step download {params.dataset:q} {output:q} {DATA} 2> {log:q}"


rule fetch:
    output:
        "resources/sources/models/{repository}.path",
    log:
        "results/logs/fetch/{repository}.log",
    localrule: True
    shell:
        "{FEDCORE} step fetch {wildcards.repository:q} {output:q} {DATA} 2> {log:q}"


rule prepare:
    input:
        lambda wildcards: PLAN.preparing_inputs(wildcards.dataset),
    output:
        "resources/prepared/{dataset}.npz",
    log:
        "results/logs/prepare/{dataset}.log",
    localrule: True
    params:
        dataset=lambda wildcards: PLAN.described(wildcards.dataset),
    shell:
        "{FEDCORE} step prepare {params.dataset:q} {DATA} 2> {log:q}"


rule partition:
    input:
        lambda wildcards: PLAN.store.prepared_path(PLAN.partitions[wildcards.name].dataset.key),
    output:
        "resources/partitions/{name}.npz",
    log:
        "results/logs/partition/{name}.log",
    localrule: True
    params:
        run=lambda wildcards: PLAN.partitions[wildcards.name].name,
    shell:
        "{FEDCORE} step partition {params.run:q} {DATA} 2> {log:q}"
