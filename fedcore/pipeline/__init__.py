"""What the Snakemake workflow needs: settings, studies, the plan and its steps. No torch."""
