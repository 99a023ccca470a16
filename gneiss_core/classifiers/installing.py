"""Writes one file as a model set of its own, once it has been checked against the library."""

from pathlib import Path

from gneiss_core.classifiers.model_file import ModelFile
from gneiss_core.classifiers.model_set import Folded, write_model_set
from gneiss_core.classifiers.self_check import check_against_library
from gneiss_core.classifiers.usage import Usage


def write_classifier(file: ModelFile, name: str, usage: Usage, set_name: str, output_directory: Path) -> None:
    folded = Folded.of(file, name, usage)
    check_against_library(file, folded.model, usage)
    write_model_set(output_directory, set_name, {name: folded}, None)
