"""Which files of a Hugging Face dataset repository are the dataset. Others are often subsets or copies of it."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import yaml

from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import first_few
from gneiss_core.documents.fetching import fetched
from gneiss_core.documents.sources import PARTITION, Source

MAX_CARD_BYTES = 16 << 20
GLOBS_SHOWN = 6


def list_files_outside_default_config(
    paths: Sequence[str], card: Source | None, location: str, is_repository: bool
) -> list[str]:
    """Return those of `paths`, relative to the directory `location`, that the `card` leaves out of the dataset.

    Raises if several configurations, or several directories of a repository, could be meant.
    """
    configs = _read_configs(card) if card else []
    default = [config for config in configs if config.get("default") or config.get("config_name") == "default"]
    default.sort(key=lambda config: not config.get("default"))
    for candidates in (default[:1], configs):
        matches = {
            patterns: selected
            for patterns in map(_list_patterns, candidates)
            if (selected := {path for path in paths if any(map(PurePosixPath(path).full_match, patterns))})
        }
        if len(matches) == 1:
            (selected,) = matches.values()
            return [path for path in paths if path not in selected]
        if matches:
            raise _create_error(location, "several configurations and no default", [globs[0] for globs in matches])
    globs = list(dict.fromkeys(map(_get_group_glob, paths)))
    if is_repository and len(globs) > 1:
        raise _create_error(location, "files in several places, and no default configuration in its card", globs)
    return []


def _create_error(location: str, reason: str, globs: Sequence[str]) -> GneissError:
    choices = first_few([repr(location + pattern) for pattern in globs], GLOBS_SHOWN)
    return GneissError(f"{location} has {reason}. Pass one or more of {choices}, or {location + '**'!r} for all.")


def _get_group_glob(path: str) -> str:
    directory, separator, _ = path.partition("/")
    if not separator:
        return f"*{''.join(PurePosixPath(path).suffixes[-1:])}"
    return f"{match[1]}=*/**" if (match := PARTITION.fullmatch(directory)) else f"{directory}/**"


def _read_configs(card: Source) -> list[dict[str, Any]]:
    with fetched(card) as file:
        before, _, rest = file.read(MAX_CARD_BYTES).decode("utf-8-sig", "replace").partition("---")
    if before.strip() or "configs" not in (metadata := rest.partition("\n---")[0]):
        return []
    try:
        configs = yaml.safe_load(metadata).get("configs") or []
        return [config for config in configs if _list_patterns(config)]
    except (yaml.YAMLError, AttributeError, TypeError, KeyError) as error:
        raise GneissError(f"The `configs` in {card.name} are invalid ({error!r}). Pass a glob of the files.") from error


def _list_patterns(config: dict[str, Any]) -> tuple[str, ...]:
    """`data_files` is a glob, a list of globs, or a list of splits with a `path` of either kind."""

    def flatten(value: Any) -> list[str]:
        if isinstance(value, dict):
            return flatten(value["path"] if "path" in value else list(value.values()))
        return [value] if isinstance(value, str) else [pattern for item in value for pattern in flatten(item)]

    patterns = flatten(config.get("data_files") or ("**" if config.get("data_dir") else []))
    return tuple(str(PurePosixPath(config.get("data_dir") or "", p.replace("**.", "**/*."))) for p in patterns)
