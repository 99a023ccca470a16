"""Questions about a sample: DuckDB in, small pandas frames out."""
