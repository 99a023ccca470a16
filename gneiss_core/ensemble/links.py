"""A setting as the parameters of an address, and back."""

import base64
import re
import zlib
from collections.abc import Mapping

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import TOPICS
from gneiss_core.base.provenance import Provenance
from gneiss_core.base.storage import checked_name
from gneiss_core.base.wording import exact
from gneiss_core.ensemble.presets import DEFAULT_SETTING, PRESETS
from gneiss_core.ensemble.recipe_gates import THRESHOLDS
from gneiss_core.ensemble.setting import Setting, Slices

THRESHOLD_PREFIX, GATE_PREFIX, SIGNAL_PREFIX, LABELS_PREFIX = "t.", "gate.", "signal.", "labels."
ON_MISSING_PREFIX = "on_missing."
MOST_SLICES_BYTES = 2_000_000


def to_parameters(setting: Setting) -> dict[str, str]:
    """Anything but a preset is spelled out, so that the link means the same after the setting is edited or deleted."""
    parameters = {"setting": setting.name}
    if setting == PRESETS.get(setting.name):
        return parameters
    parameters["rule"] = setting.rule
    if not setting.key_topic_allowances:
        parameters["allowances"] = "off"
    for name, gate in setting.added_gates.items():
        parameters[GATE_PREFIX + name] = gate.operator + ("" if gate.column is None else f" {gate.column}")
        if gate.signal:
            parameters[SIGNAL_PREFIX + name] = gate.signal
        if gate.on_missing:
            parameters[ON_MISSING_PREFIX + name] = gate.on_missing
        if gate.labels:  # a label holds no space
            parameters[LABELS_PREFIX + name] = " ".join([gate.classifier or "", *gate.labels])
    if joined := setting.topics[len(TOPICS) :]:
        parameters["topics"] = " ".join(joined)
    for name, value in setting.thresholds.items():
        if name not in THRESHOLDS or value != THRESHOLDS[name].default:
            parameters[THRESHOLD_PREFIX + name] = exact(value)
    if setting.slices:  # hundreds of them must fit in an address
        parameters["slices"] = base64.urlsafe_b64encode(
            zlib.compress(setting.slices.model_dump_json().encode())
        ).decode()
    if setting.tuned_on:
        parameters["tuned_on"] = str(setting.tuned_on)
    return parameters


def from_parameters(parameters: Mapping[str, str], known: Mapping[str, Setting]) -> Setting:
    name = checked_name(parameters.get("setting", DEFAULT_SETTING))
    if "rule" not in parameters and name not in known:
        raise GneissError(f"There is no setting called {name!r}.")
    base = Setting(name=name) if "rule" in parameters else known[name]
    gates = {}
    for gate, text in select_prefixed(parameters, GATE_PREFIX).items():
        operator, space, column = text.partition(" ")
        classifier, *labels = parameters.get(LABELS_PREFIX + gate, "").split(" ")
        gates[gate] = {
            "operator": operator,
            "column": column if space else None,
            "signal": parameters.get(SIGNAL_PREFIX + gate),
            "classifier": classifier or None,
            "labels": labels,
            "on_missing": parameters.get(ON_MISSING_PREFIX + gate),
            "key_topic": gate in parameters.get("topics", "").split(),
        }
    thresholds = {}
    for threshold, text in select_prefixed(parameters, THRESHOLD_PREFIX).items():
        if not re.fullmatch(r"-?[0-9]*\.?[0-9]+(e[-+]?[0-9]+)?", text):
            raise GneissError(f"The threshold {threshold!r} must be a number, not {text[:40]!r}.")
        thresholds[threshold] = float(text)
    tuned_on = Provenance.parse(parameters["tuned_on"]) if "tuned_on" in parameters else base.tuned_on
    if tuned_on is None and "tuned_on" in parameters:
        raise GneissError("The part that names the models is cut off.")
    return base.changed(
        added_gates={**base.added_gates, **gates},
        rule=parameters.get("rule", base.rule),
        key_topic_allowances=base.key_topic_allowances and parameters.get("allowances") != "off",
        thresholds=base.thresholds | thresholds,
        slices=_slices(parameters["slices"]) if "slices" in parameters else base.slices,
        tuned_on=tuned_on,
    )


def _slices(text: str) -> Slices:
    try:
        return Slices.model_validate_json(
            zlib.decompressobj().decompress(base64.urlsafe_b64decode(text), MOST_SLICES_BYTES)
        )
    except (ValueError, zlib.error) as error:
        raise GneissError("The part that holds the thresholds by slice is cut off.") from error


def select_prefixed(parameters: Mapping[str, str], prefix: str) -> dict[str, str]:
    return {key.removeprefix(prefix): value for key, value in parameters.items() if key.startswith(prefix)}
