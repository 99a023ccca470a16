"""The exported Spark job against `gneiss filter`, as whole commands, with the models of `benchmarks.filtering`.

python -m benchmarks.spark CORPUS.parquet PYTHON_WITH_PYSPARK
"""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import typer

from benchmarks.common import WORK, full_models, median_seconds, split_corpus

FOLDER = WORK.resolve() / "spark"
GNEISS = Path(sys.executable).with_name("gneiss")


def main(corpus: Path, python: Path, gigabytes: float = 3) -> None:
    training, texts = split_corpus(corpus)
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "in").mkdir(parents=True)
    pq.write_table(pa.table({"text": texts}), FOLDER / "in/0.parquet", row_group_size=1000)
    size = sum(len(text.encode()) for text in texts)
    for copy in range(1, copies := round(gigabytes * 1e9 / size)):
        os.link(FOLDER / "in/0.parquet", FOLDER / f"in/{copy}.parquet")
    environment = os.environ | {
        "GNEISS_HOME": str(WORK.resolve() / "home"),
        "PYSPARK_PYTHON": str(python.absolute()),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }

    def run(*command: str | Path) -> bytes:
        return subprocess.check_output(command, cwd=FOLDER, env=environment, stderr=subprocess.DEVNULL)

    run(GNEISS, "bundle", "gneissweb", "-o", "bundle", "--models", full_models(training).resolve())
    (FOLDER / "job.py").write_bytes(run(GNEISS, "export", "bundle/setting.json", "--to", "spark"))
    for name, kept, command in (
        ("gneiss filter", "ours/kept", (GNEISS, "filter", "in", "-o", "ours", "--models", "bundle")),
        ("Spark", "theirs", (python.absolute(), "job.py", "bundle", "in", "theirs")),
    ):
        rate = copies * size / 1e6 / median_seconds(partial(run, *command), 1)
        print(f"{name}: {rate:.1f} MB of text a second, {ds.dataset(FOLDER / kept).count_rows():,} kept", flush=True)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    typer.run(main)
