"""Small frames in, Altair charts out."""
