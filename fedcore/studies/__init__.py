"""Layer 7: grids of runs, and what the Snakemake workflow needs to know of them."""
