configfile: f"{workflow.basedir}/config/config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/report.smk"


onstart:
    hooks.start(workflow, schedule(), inputs(), outputs_with_origin())


rule all:
    default_target: True
    input:
        targets(),
    localrule: True
