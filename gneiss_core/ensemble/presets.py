"""Ready-made settings. They are tied to no model set."""

from collections.abc import Sequence
from typing import Any

from gneiss_core.base.names import TOPICS
from gneiss_core.base.provenance import OFFICIAL, Provenance
from gneiss_core.base.storage import free_name
from gneiss_core.ensemble.recipe_gates import gate_title
from gneiss_core.ensemble.setting import CHANGED, AddedGate, Setting

DEFAULT_SETTING = "gneissweb"
_ALONE = ("dclm", "quality", "readability", "tokenization", "key_topic", *TOPICS)
SINGLE_GATES = [gate.replace("_", "-") for gate in _ALONE]

_DEFINITIONS: dict[str, tuple[str, dict[str, Any]]] = {
    DEFAULT_SETTING: ("GneissWeb", {}),
    "gneissweb-no-allowances": ("GneissWeb, no key-topic allowances", {"key_topic_allowances": False}),
    "dclm-baseline": ("DCLM-Baseline", {"rule": "dclm", "thresholds": {"dclm": 0.018112}}),
    "dclm-or-quality": ("DCLM or Quality", {"rule": "dclm or quality"}),
    "dclm-and-quality": ("DCLM and Quality", {"rule": "dclm and quality"}),
    "every-gate": ("Every gate required", {"rule": "dclm and quality and readability and tokenization"}),
    **{name: (f"{gate_title(gate)} alone", {"rule": gate}) for name, gate in zip(SINGLE_GATES, _ALONE, strict=True)},
}

PRESETS = {name: Setting(name=name, **fields) for name, (_, fields) in _DEFINITIONS.items()}


def setting_title(name: str) -> str:
    origin = name.removesuffix(CHANGED)
    return _DEFINITIONS[origin][0] + name.removeprefix(origin) if origin in _DEFINITIONS else name


def format_subject(setting_name: str, models: Provenance) -> str:
    """Return the subject of "keeps". Figures from other models than the official ones are not GneissWeb's own."""
    title = setting_title(setting_name)
    if models.name == OFFICIAL:
        return title
    is_gneissweb = setting_name.removesuffix(CHANGED).startswith(DEFAULT_SETTING)
    return f"{title.replace('GneissWeb', 'The GneissWeb rule') if is_gneissweb else title} with the {models.title}"


def distinct_titles(settings: Sequence[Setting]) -> list[str]:
    """Only a preset goes by a preset's title, and no two settings go by the same one."""
    titles: list[str] = []
    for setting in settings:
        is_altered = setting.name in PRESETS and setting.changed(tuned_on=None) != PRESETS[setting.name]
        title = setting_title(setting.name + CHANGED if is_altered else setting.name)
        titles.append(free_name(title, titles.__contains__))
    return titles


def classifier_alone(name: str) -> Setting:
    """Like the presets of one gate, for an added classifier."""
    return Setting(name=f"{name} alone", added_gates={name: AddedGate()}, rule=name)
