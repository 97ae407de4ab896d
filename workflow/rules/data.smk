# Downloads run where Snakemake does, as compute nodes often have no internet. They are checkpoints,
# because the runs of a dataset that cannot be had are left out.


rule data:
    input:
        planned(Inputs.downloads),
        planned(Inputs.offline),
    localrule: True


checkpoint download:
    input:
        planned(lambda inputs, dataset: inputs.downloading(paths.source(dataset))),
    output:
        "resources/sources/{dataset}.txt",
    log:
        "results/logs/download/{dataset}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=STEP,
        dataset=dataset_of,
        data=DATA,
    shell:
        "{params.step:q} download {params.dataset:q} {output:q} {params.data:q} 2> {log:q}"


checkpoint fetch:
    input:
        planned(lambda inputs, repository: inputs.downloading(paths.pretrained(repository))),
    output:
        "resources/sources/models/{repository}.path",
    log:
        "results/logs/fetch/{repository}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=STEP,
        data=DATA,
    shell:
        "{params.step:q} fetch {wildcards.repository:q} {output:q} {params.data:q} 2> {log:q}"


rule prepare_large:
    input:
        planned(lambda inputs, dataset: inputs.preparing(dataset)),
    output:
        "resources/prepared/{dataset}.npz",
    log:
        "results/logs/prepare/{dataset}.log",
    wildcard_constraints:
        dataset=planned_names(large_datasets),
    conda:
        ENVIRONMENT
    resources:
        **resources_of("prepare"),
    params:
        command=command_of("prepare"),
    shell:
        "{params.command:q} 2> {log:q}"


use rule prepare_large as prepare with:
    wildcard_constraints:
        dataset=".+",
    localrule: True


rule partition_large:
    input:
        planned(lambda inputs, name: inputs.partitioning(name)),
    output:
        "resources/partitions/{name}.npz",
    log:
        "results/logs/partition/{name}.log",
    wildcard_constraints:
        name=planned_names(large_partitions),
    conda:
        ENVIRONMENT
    resources:
        **resources_of("partition"),
    params:
        command=command_of("partition"),
    shell:
        "{params.command:q} 2> {log:q}"


use rule partition_large as partition with:
    wildcard_constraints:
        name=".+",
    localrule: True


ruleorder: prepare_large > prepare
ruleorder: partition_large > partition


# It stops the training on another copy of a dataset than the one that finished runs have used.
rule compare:
    input:
        "resources/prepared/{dataset}.npz",
    output:
        touch("resources/checked/{dataset}/{run}.ok"),
    log:
        "results/logs/compare/{dataset}/{run}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=STEP,
        dataset=dataset_of,
        data=DATA,
    shell:
        "{params.step:q} compare {params.dataset:q} {wildcards.run} {params.data:q} 2> {log:q}"
