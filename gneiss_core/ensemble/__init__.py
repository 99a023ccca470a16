"""A setting (a rule and its thresholds), the presets, and the one translation to SQL."""
