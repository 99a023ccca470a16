"""Shared widgets and visitor state. Nothing else in the package imports Streamlit."""
