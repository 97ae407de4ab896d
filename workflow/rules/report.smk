report: "../report/workflow.rst"


rule collect:
    input:
        unless_reporting(Inputs.changed_manifest),
        unless_reporting(Inputs.downloads),
        results_of,
        REPORT_CODE,
    output:
        manifest="results/tidy/{study}.json",
        metrics="results/tidy/{study}.csv",
        history="results/tidy/{study}.history.csv",
        clients="results/tidy/{study}.clients.csv",
    log:
        "results/logs/collect/{study}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=STEP,
        manifest=unless_reporting(lambda inputs, study: str(inputs.manifest(study))),
        data=DATA,
    shell:
        "{params.step:q} collect {params.manifest:q} {params.data:q} 2> {log:q}"


rule merge:
    input:
        unless_reporting(Inputs.changed_studies),
        built(expand(rules.collect.output.metrics, study=PLAN.studies)),
    output:
        shown("results/results.csv", "all results", "results/results.csv", "results"),
    log:
        "results/logs/merge.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=STEP,
        studies=list(PLAN.studies),
    shell:
        "{params.step:q} merge {output:q} {params.studies:q} 2> {log:q}"


rule table:
    input:
        rules.collect.output,
        REPORT_CODE,
    output:
        shown("tables/{study}.tex", "table", "tables/{study}"),
        shown("tables/{study}.md", "table", "tables/{study}"),
        shown("tables/{study}.csv", "table", "tables/{study}"),
        shown("results/report/tables/{study}.html", "table", "tables/{study}"),
    log:
        "results/logs/table/{study}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=STEP,
        caption=caption_of("tables/{study}"),
    shell:
        "{params.step:q} table {wildcards.study:q} {output:q} 2> {log:q}"


rule figure:
    input:
        lambda wildcards: expand(rules.collect.output, study=PLAN.figures[wildcards.figure][0]),
        unless_reporting(Inputs.figure_data),
        REPORT_CODE,
    output:
        shown("figures/{figure}.png", "{figure}", "figures/{figure}"),
        shown("figures/{figure}.pdf", "{figure}", "figures/{figure}"),
        "figures/{figure}.tex",
    log:
        "results/logs/figure/{figure}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=STEP,
        study_and_name=lambda wildcards: list(PLAN.figures[wildcards.figure]),
        caption=caption_of("figures/{figure}"),
        data=DATA,
    shell:
        "{params.step:q} figure {params.study_and_name:q} {output:q} {params.data:q} 2> {log:q}"


# It also adds rows to reports/measured/, which Snakemake would delete if they were its output.
rule ledger:
    input:
        unless_reporting(Inputs.changed_manifest),
        unless_reporting(Inputs.downloads),
        results_of,
        lambda wildcards: PLAN.ledgers[wildcards.ledger].inputs,
        REPORT_CODE,
        sorted((PACKAGE / "reproduction").glob("*.py")),
    output:
        in_ledger("tables/{ledger}.tex", "table"),
        in_ledger("tables/{ledger}.md", "table"),
        in_ledger("tables/{ledger}.csv", "table"),
        in_ledger("results/report/tables/{ledger}.html", "table"),
        in_ledger("figures/{ledger}_scatter.png", "scatter", "scatter"),
        in_ledger("figures/{ledger}_scatter.pdf", "scatter", "scatter"),
    log:
        "results/logs/ledger/{ledger}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=STEP,
        manifest=unless_reporting(lambda inputs, study: str(inputs.manifest(study))),
        caption=caption_of("tables/{ledger}"),
        scatter=caption_of("figures/{ledger}_scatter"),
    shell:
        "{params.step:q} ledger {params.manifest:q} {output:q} 2> {log:q}"


rule notebook:
    input:
        tables_and_figures(),
        results=rules.merge.output,
        notebook=ROOT / "reports/summary.ipynb",
    output:
        notebook="results/report/summary.ipynb",
        page=shown(SUMMARY_PAGE, "overview", SUMMARY_PAGE, "summary"),
    log:
        "results/logs/notebook.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        step=STEP,
    shell:
        "{params.step:q} notebook {input.notebook:q} {input.results:q} {output.notebook:q}"
        " > {log:q} 2>&1"


if REPORTING:
    announce_findings()
