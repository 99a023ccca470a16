"""The two recipes by which GneissWeb's classifiers were trained, and the LLM judge that makes quality labels."""
