report: "../report/workflow.rst"


def shown(path, category, name, caption="caption"):
    labels = {"name": name, "format": Path(path).suffix[1:]}
    return report(path, caption=f"../report/{caption}.rst", category=category, labels=labels)


rule collect:
    input:
        lambda wildcards: results_for(wildcards.study),
        REPORT_CODE,
    output:
        manifest="results/tidy/{study}.json",
        metrics="results/tidy/{study}.csv",
        history="results/tidy/{study}.history.csv",
        clients="results/tidy/{study}.clients.csv",
    log:
        "results/logs/collect/{study}.log",
    localrule: True
    params:
        manifest=lambda wildcards: PLAN.manifest(wildcards.study),
    shell:
        "{FEDCORE} step collect {params.manifest:q} {DATA} 2> {log:q}"


rule merge:
    input:
        built(expand(rules.collect.output.metrics, study=PLAN.studies)),
    output:
        report(
            "results/results.csv",
            caption="../report/results.rst",
            category="Summary",
            labels={"name": "all results", "format": "csv"},
        ),
    log:
        "results/logs/merge.log",
    localrule: True
    params:
        studies=list(PLAN.studies),
    shell:
        "{FEDCORE} step merge {output:q} {params.studies:q} 2> {log:q}"


rule table:
    input:
        rules.collect.output,
        REPORT_CODE,
    output:
        shown("tables/{study}.tex", "Tables", "{study}"),
        shown("tables/{study}.md", "Tables", "{study}"),
        shown("tables/{study}.csv", "Tables", "{study}"),
        shown("results/report/tables/{study}.html", "Tables", "{study}"),
    log:
        "results/logs/table/{study}.log",
    localrule: True
    params:
        caption=caption_of("tables/{study}"),
    shell:
        "{FEDCORE} step table {wildcards.study:q} {output:q} 2> {log:q}"


rule figure:
    input:
        lambda wildcards: expand(rules.collect.output, study=PLAN.figures[wildcards.figure][0]),
        lambda wildcards: [] if REPORTING else PLAN.figure_inputs(wildcards.figure),
        REPORT_CODE,
    output:
        shown("figures/{figure}.png", "Figures", "{figure}"),
        shown("figures/{figure}.pdf", "Figures", "{figure}"),
    log:
        "results/logs/figure/{figure}.log",
    localrule: True
    params:
        study_and_name=lambda wildcards: list(PLAN.figures[wildcards.figure]),
        caption=caption_of("figures/{figure}"),
    shell:
        "{FEDCORE} step figure {params.study_and_name:q} {output:q} {DATA} 2> {log:q}"


# It also adds rows to reports/measured/, which Snakemake would delete if they were its output.
rule ledger:
    input:
        lambda wildcards: results_for(wildcards.ledger),
        lambda wildcards: PLAN.ledgers[wildcards.ledger].inputs,
        REPORT_CODE,
        sorted((PACKAGE / "reproduction").glob("*.py")),
    output:
        shown("tables/{ledger}.tex", "Reproduction", "ledger"),
        shown("tables/{ledger}.md", "Reproduction", "ledger"),
        shown("tables/{ledger}.csv", "Reproduction", "ledger"),
        shown("results/report/tables/{ledger}.html", "Reproduction", "ledger"),
        shown("figures/{ledger}_scatter.png", "Reproduction", "scatter", "scatter"),
        shown("figures/{ledger}_scatter.pdf", "Reproduction", "scatter", "scatter"),
    log:
        "results/logs/ledger/{ledger}.log",
    localrule: True
    params:
        manifest=lambda wildcards: PLAN.manifest(wildcards.ledger),
        caption=caption_of("tables/{ledger}"),
        scatter=caption_of("figures/{ledger}_scatter"),
    shell:
        "{FEDCORE} step ledger {params.manifest:q} {output:q} 2> {log:q}"


rule notebook:
    input:
        tables_and_figures(),
        results=rules.merge.output,
        notebook=ROOT / "reports/summary.ipynb",
    output:
        notebook="results/report/summary.ipynb",
        page=report(
            "results/report/summary.html",
            caption="../report/summary.rst",
            category="Summary",
            labels={"name": "notebook", "format": "html"},
        ),
    log:
        "results/logs/notebook.log",
    localrule: True
    shell:
        "({PYTHON} -m papermill {input.notebook:q} {output.notebook:q} -k python3"
        " -p results {input.results:q} --no-progress-bar"
        " && {PYTHON} -m nbconvert --to html --template basic --no-input {output.notebook:q})"
        " > {log:q} 2>&1"
