import io
import threading
import time

import fasttext
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import gneiss_core
from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Job, silent
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.ensemble.editing import with_gate
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.setting import AddedGate
from gneiss_core.samples.labels import Labels, Mark
from gneiss_core.training import train as training
from gneiss_core.training.card import Card
from gneiss_core.training.evaluation import Evaluation
from gneiss_core.training.examples import Examples, balanced, training_text
from gneiss_core.training.recipes import Gathering, QualityRecipe, TopicRecipe, counted_corpora, labels_in
from tests import oracles
from tests.command import gneiss


def chosen(recipe, seed=0, marks=()):
    """The positive and the negative texts that a recipe picks."""
    gathering = Gathering(Examples(io.BytesIO(), seed), silent, ())
    for sample, labels in marks:
        gathering.take_marks(sample, labels)
    recipe.gather(gathering)
    return [[gathering.examples.read(place).decode() for place in side.values()] for side in balanced(gathering.pools)]


def saved(folder, name, **columns):
    pd.DataFrame(columns).to_parquet(folder / name)
    return str(folder / name)


@given(
    st.lists(st.one_of(st.text(max_size=4), st.sampled_from([" ", "\n", "\0", "</s>", "__label__", "\u00a0"]))).map(
        "".join
    )
)
def test_training_text_is_what_fasttext_would_read_less_its_control_words(text):
    words = [word for word in fasttext.tokenize(text) if word != "</s>" and not word.startswith("__label__")]
    assert fasttext.tokenize(training_text(text).decode()) == words


def test_the_quality_recipe(tmp_path):
    scores = np.tile([1, 2, 2.5, 3, 4, 5, np.nan], 300)
    scored = saved(
        tmp_path, "s.parquet", text=[f"scored {score} {n}" for n, score in enumerate(scores)], judge_score=scores
    )
    first, second = (saved(tmp_path, f"{name}.parquet", text=[f"{name} {n}" for n in range(1000)]) for name in "ab")
    whole = counted_corpora([f"{first}=300", f"{second}=100"])
    positives, negatives = chosen(QualityRecipe([scored], whole, scored_positives=50))
    assert pd.Series([text.split()[0] for text in positives]).value_counts().to_dict() == {
        "a": 300,
        "b": 100,
        "scored": 50,
    }
    assert {text.split()[1] for text in positives if text[0] == "s"} == {"4.0", "5.0"}
    assert ({text.split()[1] for text in negatives}, len(set(negatives))) == ({"1.0", "2.0"}, 450)

    positives, negatives = chosen(QualityRecipe([scored], whole, scored_positives=0, negatives=200))
    assert (sum(text[0] == "a" for text in positives), len(positives), len(negatives)) == (150, 200, 200)
    assert counted_corpora(["a", "b=5", "lang=en"]) == [("a", 95_000), ("b", 5), ("lang=en", 95_000)]


def test_unparsable_training_score_is_reported_as_an_unreadable_row(tmp_path):
    path = saved(tmp_path, "a.parquet", text=["one", "two", "three"], Stars=["4", "4,5", None])
    gathering = Gathering(None, silent, ReadOptions())
    (batch,) = gathering.read([path])
    assert gathering.read_numbers(batch, "stars").to_pylist() == [4, None, None]
    assert [problem.line for problem in gathering.unreadable.problems] == [2]


def test_the_topic_recipe(tmp_path):
    labels = np.tile(["law", "crime", "Health", "/technology and computing", "sport", "food", None], 200)
    sure = np.tile([0.95, 0.94], 700)
    path = saved(
        tmp_path,
        "t.parquet",
        text=[f"{label}|{p}|{n}" for n, (label, p) in enumerate(zip(labels, sure, strict=True))],
        topic=labels,
        p=sure,
    )

    def kinds(texts):
        return {tuple(text.split("|")[:2]) for text in texts}

    positives, negatives = chosen(TopicRecipe([path], "topic", ["law", "crime"], confidence_column="p"))
    assert (kinds(positives), kinds(negatives)) == (
        {("law", "0.95"), ("crime", "0.95")},
        {("sport", "0.95"), ("food", "0.95")},
    )
    assert len(positives) == len(negatives) == 200
    _, negatives = chosen(TopicRecipe([path], "topic", ["law"], excluded=["sport", "food", "crime"]))
    assert {label for label, _ in kinds(negatives)} == {"Health", "/technology and computing"}
    with pytest.raises(GneissError, match=r"0 documents labelled 'Law'.*'law' \(200\)"):
        chosen(TopicRecipe([path], "topic", ["Law"]))
    with pytest.raises(GneissError, match=r"found 0 from documents labelled law\. Lower the confidence"):
        chosen(TopicRecipe([path], "topic", ["law"], confidence_column="p", min_confidence=0.99))


def test_duplicates_go_and_the_seed_alone_decides(tmp_path):
    frame = pd.DataFrame({"text": [f"page {n}" for n in range(2000)], "judge_score": [1, 5] * 1000})
    again = frame.assign(text=frame["text"].str.replace(" ", " \n"))
    contested = frame[:100].assign(judge_score=6 - frame["judge_score"])
    files = [saved(tmp_path, f"{n}.parquet", **part) for n, part in enumerate([frame, again, contested])]
    positives, negatives = chosen(QualityRecipe(files))
    assert sorted([*positives, *negatives]) == sorted(frame["text"][100:])
    few = [
        chosen(QualityRecipe(order, negatives=100), seed) for order, seed in ((files, 0), (files[::-1], 0), (files, 1))
    ]
    assert few[0] == few[1] != few[2]


def test_marks_are_a_source_and_too_few_are_counted(samples, tmp_path):
    frame, sample = samples["mixed"]
    labels = Labels(marks={row: Mark(is_good=row < 40, origin="random") for row in range(70)})
    positives, negatives = chosen(QualityRecipe(), marks=[(sample, labels)])
    assert (set(negatives), set(positives) <= set(frame["text"][:40]), len(positives)) == (
        set(frame["text"][40:70]),
        True,
        30,
    )
    with pytest.raises(
        GneissError, match=r"30 distinct negative documents, and found 29 from the bad marks on made-up. Mark more"
    ):
        chosen(QualityRecipe(), marks=[(sample, labels.marked(69, None))])


def test_the_figures_equal_scikit_learns():
    random = np.random.default_rng(0)
    truth = random.random(500) < 0.4
    scores = (1 / (1 + np.exp(-random.normal(truth, 1)))).round(2)
    evaluation = Evaluation.of(truth, scores)
    assert evaluation.roc_auc == pytest.approx(roc_auc_score(truth, scores))
    for point in evaluation.curve[::4]:
        assert (point.precision, point.recall) == (
            precision_score(truth, scores > point.threshold),
            recall_score(truth, scores > point.threshold),
        )
    assert (sum(evaluation.positive_counts), sum(evaluation.negative_counts)) == (truth.sum(), (~truth).sum())


@pytest.fixture
def labelled(tmp_path, demo):
    hostile = demo["text"] + " __label__spam </s> more\n__label__hq"
    return saved(tmp_path, "labelled.parquet", text=hostile, group=demo["id"].str.rpartition("-")[0])


def test_a_trained_classifier_is_ordinary_repeatable_and_has_everything(home, tmp_path, labelled, demo):
    arguments = (
        "train",
        "topic",
        labelled,
        "--label-column",
        "group",
        "--positive",
        "commerce",
        "--epochs",
        40,
        "--dimension",
        4,
    )
    messages = gneiss(*arguments, "-o", tmp_path / "shops.bin").stderr
    assert "Left out of the negatives, as other key topics: science-health, technology" in messages
    library, card = fasttext.load_model(str(tmp_path / "shops.bin")), Card.read(tmp_path / "shops.card.json")
    assert (sorted(library.labels), card.held_out) == (["__label__cc", "__label__hq"], 28)
    assert card.evaluation.roc_auc > 0.75
    assert all(
        words in (tmp_path / "shops.md").read_text()
        for words in (f"ROC AUC {card.evaluation.roc_auc:.3f}", "| 0.5 |", "Negatives")
    )
    gneiss(*arguments, "-o", tmp_path / "again.bin")
    assert (tmp_path / "again.bin").read_bytes() == (tmp_path / "shops.bin").read_bytes()
    assert "exists" in gneiss(*arguments, "-o", tmp_path / "again.bin", status=1).stderr

    expected = oracles.library_scores(library, demo["text"])
    gneiss("models", "add", tmp_path / "shops.bin")
    as_topic = with_gate(PRESETS["readability"], "shops", AddedGate(key_topic=True), 0.5)
    scored = gneiss_core.score(demo, "starter", as_topic)
    np.testing.assert_allclose(scored["gneiss_shops"], expected, rtol=0, atol=2e-5)
    assert (
        scored["gneiss_kept"].tolist()
        == oracles.kept(scored, as_topic).tolist()
        != oracles.kept(scored, PRESETS["readability"]).tolist()
    )
    curve = gneiss_core.sweep(gneiss_core.load_sample("Demo", models="starter"), "shops", as_topic).table
    assert curve.query("threshold == 0.5")["documents"].item() == scored["gneiss_kept"].sum()

    tuned = PRESETS["quality"].changed(tuned_on=gneiss_core.load_sample("Demo", models="starter").info.models)
    gneiss("models", "add", tmp_path / "shops.bin", "--name", "quality")
    scored = gneiss_core.score(demo, "starter")
    np.testing.assert_allclose(scored["gneiss_quality"], expected, rtol=0, atol=2e-5)
    assert scored["gneiss_models"][0].startswith("starter with own quality [")
    log_odds = gneiss_core.explain(demo["text"][0], "quality", "starter").table["contribution"].sum()
    assert 1 / (1 + np.exp(-log_odds)) == pytest.approx(expected[0], abs=2e-5)
    with pytest.raises(GneissError, match="do not carry over"):
        gneiss_core.score(demo, "starter", tuned)


def test_held_out_documents_are_never_trained_on(tmp_path, labelled, monkeypatch):
    seen = {}
    real_split = training._split

    def spy(gathering, lines, progress):
        result = real_split(gathering, lines, progress)
        seen.update(lines=lines.read_text(encoding="utf-8").split("\n")[:-1], held_out=result[1].to_pylist())
        return result

    monkeypatch.setattr(training, "_split", spy)
    training.train(
        training.Training(TopicRecipe([labelled, labelled], "group", ["world"]), dimension=1, epochs=1),
        tmp_path / "a.bin",
    )
    labels, texts = zip(*(line.split(" ", 1) for line in seen["lines"]), strict=True)
    assert (labels.count("__label__hq"), labels.count("__label__cc"), len({*texts, *seen["held_out"]})) == (58, 58, 144)


def test_training_reports_progress_and_can_be_cancelled(tmp_path, labelled):
    request = training.Training(TopicRecipe([labelled], "group", ["world"]), dimension=1, epochs=10**6)
    threads = threading.active_count()
    job = Job("slow", lambda progress: training.train(request, tmp_path / "out/a.bin", progress))
    while not (job.step.stage == "Training" and job.step.done > 10**6) and job.running:
        time.sleep(0.05)
    job.cancel()
    job.wait(30)
    assert (job.running, job.error, list((tmp_path / "out").iterdir()), threading.active_count()) == (
        False,
        None,
        [],
        threads,
    )


def test_a_legal_topic_from_real_documents(data, tmp_path):
    gneiss(
        "train",
        "topic",
        data / "web.parquet",
        "--label-column",
        "topic",
        "--positive",
        "Crime & Law",
        "--epochs",
        40,
        "-o",
        tmp_path / "legal.bin",
    )
    assert Card.read(tmp_path / "legal.card.json").evaluation.roc_auc > 0.8


@pytest.mark.parametrize("labels", [[False, True], [0.0, 1.0], ["early ", "late"]])
def test_every_label_on_offer_is_found(tmp_path, demo, labels):
    for shard, label in enumerate(labels):
        demo[shard::2].assign(label=label).to_parquet(tmp_path / f"{shard}.parquet")
    offered = labels_in(str(tmp_path), "label", silent)
    assert len(offered) == 2
    for label in offered:
        gathering = Gathering(Examples(io.BytesIO(), 0), silent, ())
        TopicRecipe([str(tmp_path)], "label", [label]).gather(gathering)
        assert [pool.offered for pool in gathering.pools] == [216, 216]


def test_a_count_is_not_taken_from_a_hive_folder_or_an_address(tmp_path):
    (hive := tmp_path / "year=2024").mkdir()
    signed = "https://127.0.0.1/a.jsonl?key=k&expires=1700"
    assert [place for place, _ in counted_corpora([str(hive), signed])] == [str(hive), signed]
    assert counted_corpora([f"{hive}=5", f"{signed}=6"]) == [(str(hive), 5), (signed, 6)]
    longer_than_a_path = signed.replace("=k", "=" + "k" * 5000)
    assert counted_corpora([f"{longer_than_a_path}=7"]) == [(longer_than_a_path, 7)]


def test_the_last_rows_may_lack_the_label(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"text": "One.", "topic": "law"}\n' + '{"text": "Two."}\n' * 70_000)
    assert labels_in(str(path), "topic", silent) == ["law"]


def test_a_corpus_is_named_without_its_password_or_signature(monkeypatch):
    monkeypatch.setattr(Gathering, "read", lambda self, inputs: [])
    gathering = Gathering(Examples(io.BytesIO(), 0), silent, ())
    QualityRecipe(whole=[("https://me:secret@127.0.0.1/a.jsonl?signature=secret", 5)]).gather(gathering)
    assert [pool.title for pool in gathering.pools] == ["https://127.0.0.1/a.jsonl"]
