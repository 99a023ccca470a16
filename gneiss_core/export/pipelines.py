"""A setting in the terms of other tools. The conditions are the setting's own SQL, with other columns put in."""

import json
import shlex
from collections.abc import Callable, Sequence
from itertools import chain

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import CLASSIFIERS, column
from gneiss_core.base.provenance import COLUMNS, OFFICIAL, STARTER, TOKENIZER, Provenance, models_behind
from gneiss_core.base.wording import exact, listed
from gneiss_core.classifiers.choice import choice_for
from gneiss_core.documents.text_column import label
from gneiss_core.ensemble.rounding import undecidable_ranges
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import IS_EMPTY, kept_sql, slice_column, slice_number_sql, text_sql
from gneiss_core.export.column_sql import (
    CATEGORY_TYPES,
    bind_columns,
    build_category_sql,
    build_number_sql,
    build_struct_sql,
    build_text_sql,
    escape_pattern,
    quote_identifier,
)
from gneiss_core.samples.sample import Sample
from gneiss_core.signals.catalogue import BUILT_IN, EFLAW, own_signal
from gneiss_core.signals.dpk_columns import DPK_COLUMNS, DPK_ROUNDED, ROUNDING_STEPS, label_column
from gneiss_core.signals.recipe import Recipe

MODELS_FOLDER = "MODELS_FOLDER"
# Python's white space, in the regular expressions of DuckDB.
NOT_BLANK = r"[^\s\pZ\x0b\x1c-\x1f\x{85}]"

SCORED_FILE = "'scored.parquet'"
DPK_TEXT_PATTERN = "text|contents"

DATATROVE_PIPELINE = '''\
"""Filters a corpus with datatrove. Run it as: python pipeline.py INPUT OUTPUT_FOLDER"""

import sys

from datatrove.executor import LocalPipelineExecutor

from gneiss_core.export import datatrove_filter as gneiss

SETTING = {setting}

if __name__ == "__main__":
    source, target = sys.argv[1:]
    logs = f"{{target}}/logs"
    workers, cores = gneiss.share_cores(source)
    reader = gneiss.GneissReader(source, {text_columns!r}, {split!r}, {encoding!r}, SETTING)
    decider = gneiss.GneissFilter(SETTING, {models!r}, gneiss.GneissWriter(f"{{target}}/dropped"), workers=cores)
    tasks = gneiss.claim_logging_directory(logs, reader, decider, workers)
    pipeline = [reader, decider, gneiss.GneissWriter(f"{{target}}/kept")]
    LocalPipelineExecutor(pipeline, tasks=tasks, workers=min(workers, tasks), logging_dir=logs).run()
    if gneiss.count_unreadable(logs):
        sys.exit("Some rows could not be read. The log names them.")
'''

SPARK_JOB = '''\
"""Filters a Parquet corpus with Spark. Run it as: spark-submit job.py BUNDLE INPUT OUTPUT_FOLDER

The driver and every executor need Gneiss Lab, and the executors need the bundle at the same path.
"""

import sys

from pyspark.sql import SparkSession

from gneiss_core.export.spark_filter import filter_parquet

SETTING = {setting}

if __name__ == "__main__":
    bundle, source, target = sys.argv[1:]
    spark = SparkSession.builder.config("spark.sql.execution.arrow.maxRecordsPerBatch", 2000).getOrCreate()
    filter_parquet(spark, source, bundle, SETTING, {text_columns!r}).write.parquet(target)
'''

SLURM_SCRIPT = """\
#!/bin/bash
#SBATCH --array=0-63 --cpus-per-task=8 --mem=8G --time=12:00:00 --requeue
gneiss filter CORPUS -o filtered --models bundle --setting bundle/setting.json \\
    --part "$SLURM_ARRAY_TASK_ID/64"
"""


def _build_derived_columns(setting: Setting, is_renamed_sql: Callable[[str], str]) -> dict[str, str]:
    """Return SQL, for use inside `bind_columns`, for each of our columns that comes from one of the input's."""
    expressions, required = {}, setting.required_columns.values()
    for name in setting.gate_columns:
        text = build_text_sql(name, name in required, is_renamed_sql)
        expressions[own_signal(name).column] = build_number_sql(text, name)
    if (slices := setting.slices) and slices.column is not None:
        text = build_text_sql(slices.column, True, is_renamed_sql, CATEGORY_TYPES)
        expressions[slice_column(slices)] = slice_number_sql(slices, build_category_sql(text, list(slices.thresholds)))
    return expressions


def _build_is_renamed_sql(column: str) -> str:
    return f"NOT list_contains(gneiss_stored_names, lower({text_sql(f'{column}_1')}))"


def _build_dpk_is_renamed_sql(column: str) -> str:
    """DPK's query cannot read the file's own names."""
    error = "error('Cannot tell apart columns whose names differ only in letter case')"
    return f"CASE WHEN list_contains(n, {text_sql(column)}) THEN false ELSE {error} END"


def duckdb_sql(setting: Setting) -> str:
    """A query over the output of `gneiss score`. It fails on scores from other models than the setting was tuned on."""
    slices = setting.slices
    by_label = {slice_column(slices): slice_number_sql(slices)} if slices and slices.classifier else {}
    conditions = [kept_sql(setting, by_label)] + ([f"NOT {IS_EMPTY}"] if setting.own_columns else [])
    if checks := _model_checks(setting):
        refusal = "error('These scores are not from the models that the setting was tuned on')"
        conditions = [f"CASE WHEN {' AND '.join(checks)}\n  THEN {' AND '.join(conditions)}\n  ELSE {refusal} END"]
    heading = f"-- The Gneiss Lab setting {json.dumps(setting.name)}: {' '.join(setting.rule.split())}"
    where = f"WHERE {' AND '.join(conditions)}"
    if not (derived := _build_derived_columns(setting, _build_is_renamed_sql)):
        return f"{heading}\nSELECT * FROM {SCORED_FILE}\n{where};\n"
    struct = build_struct_sql(setting.own_columns, EFLAW.column)
    return (
        f"{heading}\nSELECT * EXCLUDE (gneiss_fields, gneiss_stored_names, {', '.join(derived)}) FROM (\n"
        f"  -- Finds and parses {json.dumps(setting.own_columns)} as `gneiss filter` does.\n  SELECT *,\n"
        + ",\n".join(f"    {bind_columns(sql, 'gneiss_fields')} AS {name}" for name, sql in derived.items())
        + f"\n  FROM (SELECT *, {struct} AS gneiss_fields FROM {SCORED_FILE}),"
        f"\n    (SELECT list(lower(name)) AS gneiss_stored_names FROM parquet_schema({SCORED_FILE}))\n)\n{where};\n"
    )


def _model_checks(setting: Setting) -> list[str]:
    tuned_on, stated = setting.tuned_on, column("models")
    if tuned_on is None:
        return []
    checks = []
    for model in models_behind(setting.signals):
        fingerprint = tuned_on.fingerprints.get(model, "none")
        accepted = [f"contains({stated}, '{model}:{fingerprint}')"]
        if fingerprint == OFFICIAL:
            accepted.append(f"starts_with({stated}, '{OFFICIAL} [')")
        elif tuned_on.name == OFFICIAL:
            accepted.append(f"contains({stated}, '{model}:{OFFICIAL}')")
        checks.append(f"({' OR '.join(accepted)})")
    return checks


def dpk_configuration(setting: Setting, text_columns: Sequence[str] = ()) -> str:
    """Arguments for Data Prep Kit's filter transform, right on the winning-label scores that it writes."""
    official = Provenance(name=OFFICIAL, fingerprints=dict.fromkeys([*CLASSIFIERS, TOKENIZER], OFFICIAL))
    if added := [s.name for s in setting.signals if s.own_column is None and s.name not in DPK_COLUMNS]:
        raise GneissError(f"DPK writes no score for {listed(added)}, so this setting cannot be exported to it.")
    if setting.tuned_on and setting.tuned_on.differences(official, setting.signals):
        raise GneissError(
            f"This setting was tuned on the {setting.tuned_on.title}, and DPK runs the official ones, to which its "
            "thresholds do not carry over. Tune it again on a sample that the official models scored."
        )
    if ranges := undecidable_ranges(setting, DPK_ROUNDED):
        choices = [f"{name} to {exact(low)} or {exact(high)}" for name, (low, high) in ranges.items()]
        raise GneissError(
            f"DPK keeps only three decimals of these scores, which cannot express this setting. Set {listed(choices)}."
        )
    columns = {IS_EMPTY: "false"}  # The first criterion drops empty texts.
    for name, value in DPK_COLUMNS.items():
        is_cc = f"{label_column(value)} = 'cc'"
        if name in DPK_ROUNDED:
            value = f"(CASE WHEN {value} >= 1 THEN 1 ELSE {value} + {0.5 / ROUNDING_STEPS} END)"
        signal = BUILT_IN[name]
        columns[signal.column] = f"(CASE WHEN {is_cc} THEN 1 - {value} ELSE {value} END)" if signal.is_score else value
    if len(text_columns) > 1:
        raise GneissError("DPK's filter takes one text column. Export the setting once for each.")
    text, text_pattern = f"COLUMNS('^({DPK_TEXT_PATTERN})$')", DPK_TEXT_PATTERN
    if text_columns:
        parts = text_columns[0].split(".")
        text, text_pattern = ".".join(map(quote_identifier, parts)), escape_pattern(parts[0])
    condition = kept_sql(setting, columns | _build_derived_columns(setting, _build_dpk_is_renamed_sql))
    if setting.own_columns:
        condition = bind_columns(condition, build_struct_sql(setting.own_columns, text_pattern))
    criteria = [f"regexp_matches({text}::VARCHAR, '{NOT_BLANK}')", condition]
    return json.dumps({"filter_criteria_list": criteria, "filter_logical_operator": "AND"}, indent=2) + "\n"


def datatrove_pipeline(setting: Setting, recipe: Recipe) -> str:
    if recipe.models == COLUMNS:
        raise GneissError("A datatrove pipeline scores the text itself, so it needs models and not columns.")
    return DATATROVE_PIPELINE.format(
        setting=_as_python(setting),
        models=recipe.models,
        text_columns=list(recipe.text_columns),
        split=recipe.split,
        encoding=recipe.encoding,
    )


def spark_job(setting: Setting, text_columns: Sequence[str] = ()) -> str:
    """Without `text_columns`, it takes the bundle's."""
    return SPARK_JOB.format(setting=_as_python(setting), text_columns=list(text_columns))


def _as_python(setting: Setting) -> str:
    return "{\n" + "".join(f"    {name!r}: {value!r},\n" for name, value in setting.model_dump().items()) + "}"


def models_for(setting: Setting, choice: str | None) -> str:
    """The model set for a pipeline to name. It need not be installed here; the pipeline checks its fingerprints."""
    tuned_on = setting.tuned_on.base if setting.tuned_on and models_behind(setting.signals) else None
    choice = choice or (STARTER if tuned_on == STARTER else OFFICIAL)
    if setting.tuned_on and tuned_on and choice in (STARTER, OFFICIAL) and choice != tuned_on:
        raise GneissError(
            f"This setting was tuned on the {setting.tuned_on.title}, and its thresholds do not carry over to the "
            f"{choice} models. Name its own with --models."
        )
    return choice


def _command(name: str, corpus: str, output: str, setting_file: str, recipe: Recipe, *extra: str) -> str:
    return shlex.join(
        ["gneiss", name, corpus, "-o", output, "--setting", setting_file, *_reading_options(recipe), *extra]
    )


def _reading_options(recipe: Recipe) -> list[str]:
    options = [("--models", recipe.models), *(("--text-column", name) for name in recipe.text_columns)]
    options += [("--split", recipe.split)] if recipe.split != "file" else []
    options += [("--encoding", recipe.encoding)] if recipe.encoding else []
    options += [("--map", f"{signal}={name}") for signal, name in recipe.mapping.items()]
    return list(chain.from_iterable(options))


def filter_command(setting_file: str, recipe: Recipe, *extra: str, corpus: str = "CORPUS") -> str:
    return _command("filter", corpus, "filtered", setting_file, recipe, *extra)


def bundle_command(setting_file: str, recipe: Recipe) -> str:
    return shlex.join(["gneiss", "bundle", setting_file, "-o", "bundle", *_reading_options(recipe)])


def dedup_command(recipe: Recipe, tokenizer: str) -> str:
    reading = _reading_options(recipe.model_copy(update={"mapping": {}}))[2:]  # it needs no models
    return shlex.join(["gneiss", "dedup", "CORPUS", "-o", "deduplicated", "--tokenizer", tokenizer, *reading])


def score_command(setting_file: str, recipe: Recipe, corpus: str = "CORPUS") -> str:
    return _command("score", corpus, "scored.parquet", setting_file, recipe)


def python_snippet(setting_file: str, recipe: Recipe) -> str:
    options: dict[str, object] = {"models": recipe.models, "setting": setting_file}
    columns = list(recipe.text_columns)
    options |= {"text_column": columns if columns[1:] else columns[0]} if columns else {}
    options |= recipe.model_dump(include={"split", "encoding", "mapping"}, exclude_defaults=True)
    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return (
        "from pathlib import Path\n\nimport gneiss_core as gneiss\n\n"
        f'scored = gneiss.score(Path("CORPUS"), {arguments})\n'
        'kept = scored[scored["gneiss_kept"]]\n'
    )


def recipe_of(sample: Sample) -> Recipe:
    """What gives this sample's signals now. The demo and samples of format 1 store none, so it is worked out."""
    models, recipe = sample.info.models, sample.info.recipe
    if recipe is None:
        known = models.base if models.base in (STARTER, OFFICIAL) else MODELS_FOLDER
        columns = tuple(map(label, sample.text_paths))
        recipe = Recipe(
            models=COLUMNS if models.is_from_a_file else known, text_columns=() if columns == ("text",) else columns
        )
    return recipe.model_copy(update={"models": choice_for(recipe.models, models)})
