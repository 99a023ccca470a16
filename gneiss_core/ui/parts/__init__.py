"""The tabs and cards of single pages."""
