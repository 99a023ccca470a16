"""Jobs over a whole corpus: one shard runner that can be killed and continued, and the jobs that run on it."""
