"""Everything that a URL restores, and its one encoding as query parameters."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, cast, get_args

from gneiss_core.analysis.amounts import parse_corpus_size
from gneiss_core.analysis.counting import Unit
from gneiss_core.analysis.filters import Filters
from gneiss_core.analysis.subsets import SliceId, SubsetKind, SubsetQuery
from gneiss_core.base.errors import GneissError
from gneiss_core.ensemble.links import from_parameters, select_prefixed, to_parameters
from gneiss_core.ensemble.presets import DEFAULT_SETTING, PRESETS
from gneiss_core.ensemble.setting import Setting

TAB_PREFIX, LIST_SETTING_PREFIX, OTHER_SETTING_PREFIX = "tab.", "list.a.", "list.b."


class SortOrder(NamedTuple):
    signal_name: str
    is_descending: bool


@dataclass
class View:
    sample: str | None = None  # None until one is chosen
    setting: Setting = PRESETS[DEFAULT_SETTING]
    unit: Unit = "documents"
    corpus: str = ""  # the size to project to, as it was typed
    slice: SliceId | None = None
    tabs: dict[str, str] = field(default_factory=dict)  # the ID of the open one, by page, unless it is the first
    subset: SubsetQuery | None = None
    filters: Filters = field(default_factory=Filters)
    sort: SortOrder | None = None


def encode_view(view: View) -> dict[str, str]:
    """Every page has the same parameters, so that opening another page takes one step in the history."""
    parameters = {"sample": view.sample or "", **to_parameters(view.setting)}
    parameters |= {"unit": view.unit if view.unit == "tokens" else "", "corpus": view.corpus}
    parameters |= _encode_slice("slice", view.slice) | _add_prefix(TAB_PREFIX, view.tabs)
    if subset := view.subset:
        parameters |= {"list": subset.kind, "list.id": subset.row_id, "list.by": subset.by}
        parameters |= _encode_slice("list.slice", subset.scope)
        for prefix, setting in ((LIST_SETTING_PREFIX, subset.setting), (OTHER_SETTING_PREFIX, subset.other_setting)):
            parameters |= _add_prefix(prefix, to_parameters(setting)) if setting else {}
    if view.sort:
        parameters["sort"] = "-" * view.sort.is_descending + view.sort.signal_name
    return {name: value for name, value in (parameters | view.filters.to_parameters()).items() if value}


def decode_view(parameters: Mapping[str, str], settings: Mapping[str, Setting]) -> tuple[View, list[str]]:
    """Return the view, and an error message for each part that was left out. `settings` are the named ones."""
    view, errors = View(parameters.get("sample")), []

    @contextmanager
    def collect_error() -> Iterator[None]:
        try:
            yield
        except GneissError as error:
            errors.append(str(error)[:400])

    view.unit = "tokens" if parameters.get("unit") == "tokens" else "documents"
    view.slice, view.tabs = _decode_slice("slice", parameters), select_prefixed(parameters, TAB_PREFIX)
    if sort := parameters.get("sort"):
        view.sort = SortOrder(sort.removeprefix("-"), sort.startswith("-"))
    with collect_error():
        view.setting = from_parameters(parameters, settings)
    with collect_error():
        view.subset = _decode_subset(parameters, settings)
    with collect_error():
        view.filters = Filters.from_parameters(parameters)
    with collect_error():
        if corpus := parameters.get("corpus", ""):
            parse_corpus_size(corpus)
        view.corpus = corpus
    return view, errors


def _decode_subset(parameters: Mapping[str, str], settings: Mapping[str, Setting]) -> SubsetQuery | None:
    if (kind := parameters.get("list")) is None:
        return None
    if kind not in get_args(SubsetKind.__value__):
        raise GneissError(f"There is no list of the kind {kind[:80]!r}.")
    setting, other_setting = (
        from_parameters(selected, settings) if (selected := select_prefixed(parameters, prefix)) else None
        for prefix in (LIST_SETTING_PREFIX, OTHER_SETTING_PREFIX)
    )
    row_id, by, scope = (
        parameters.get("list.id", ""),
        parameters.get("list.by", ""),
        _decode_slice("list.slice", parameters),
    )
    return SubsetQuery(cast(SubsetKind, kind), row_id, by, setting, other_setting, scope)


def _encode_slice(name: str, slice_id: SliceId | None) -> dict[str, str]:
    return {name: slice_id.category_id, f"{name}.value": slice_id.value} if slice_id else {}


def _decode_slice(name: str, parameters: Mapping[str, str]) -> SliceId | None:
    return SliceId(parameters[name], parameters.get(f"{name}.value", "")) if name in parameters else None


def _add_prefix(prefix: str, parameters: Mapping[str, str]) -> dict[str, str]:
    return {prefix + name: value for name, value in parameters.items()}
