"""Benchmarks. Each runs Gneiss Lab and its peer in the same run. They are not part of the tests."""
