# These rules run where Snakemake does, as compute nodes often have no internet.


rule download:
    output:
        "resources/sources/{dataset}.txt",
    log:
        "results/logs/download/{dataset}.log",
    localrule: True
    shell:
        "{FEDCORE} step download {wildcards.dataset:q} {output:q} {DATA} 2> {log:q}"


rule prepare:
    input:
        rules.download.output,
    output:
        "resources/prepared/{dataset}.npz",
    log:
        "results/logs/prepare/{dataset}.log",
    localrule: True
    shell:
        "{FEDCORE} step prepare {wildcards.dataset:q} {DATA} 2> {log:q}"


rule partition:
    input:
        lambda wildcards: PLAN.store.prepared_path(PLAN.partitions[wildcards.name].dataset.name),
    output:
        "resources/partitions/{name}.npz",
    log:
        "results/logs/partition/{name}.log",
    localrule: True
    params:
        run=lambda wildcards: PLAN.partitions[wildcards.name].name,
    shell:
        "{FEDCORE} step partition {params.run:q} {DATA} 2> {log:q}"
