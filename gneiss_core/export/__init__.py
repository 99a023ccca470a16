"""What leaves the app: a filtered corpus, a setting for another pipeline, a sample, and the report."""
