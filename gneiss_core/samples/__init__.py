"""Scored samples and saved settings on disk, opened in DuckDB."""
