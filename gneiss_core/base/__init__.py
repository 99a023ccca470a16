"""What every layer needs: errors, names, storage, progress and background jobs."""
