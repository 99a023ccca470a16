"""One person's samples, saved settings and labels."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from gneiss_core.base.access import HOST, Access
from gneiss_core.base.errors import GneissError
from gneiss_core.base.storage import MAX_NAME_LENGTH, NewerFormat, checked_name, discard, file_stem, free_name
from gneiss_core.base.wording import size
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.ensemble.presets import PRESETS, setting_title
from gneiss_core.ensemble.setting import CHANGED, Setting
from gneiss_core.samples.demo import DEMO, demo_sample
from gneiss_core.samples.labels import Labels, change_labels, read_labels
from gneiss_core.samples.sample import INFO_FILE, Sample, SampleInfo, free_deleted_samples

# All visitors together may take as much disk as this many.
FULL_VISITORS = 20


@dataclass(frozen=True)
class Listing[Item: (SampleInfo, Setting)]:
    """One damaged item must not hide the others."""

    items: dict[str, Item]
    errors: dict[Path, str]  # by the file that cannot be read


@dataclass(frozen=True)
class Workspace:
    root: Path
    access: Access = HOST
    # A visitor can also read, but never change, those of the host's samples and settings that the host shows.
    host: Workspace | None = None
    shown: frozenset[str] = frozenset()
    shown_settings: frozenset[str] = frozenset()

    def samples(self) -> Listing[SampleInfo]:
        """The newest first."""
        borrowed = (self._readable_folder(name) / INFO_FILE for name in self.shown if self.has_sample(name))
        own = (folder / INFO_FILE for folder in self.root.glob("samples/[!.]*/"))
        found = _listing(sorted({*own, *borrowed}), SampleInfo.read)
        newest_first = sorted(found.items.items(), key=lambda item: item[1].created, reverse=True)
        return Listing(dict(newest_first), found.errors)

    def sample(self, name: str) -> Sample:
        if not self.has_sample(name):
            raise GneissError(f"There is no sample called {name!r}.")
        return Sample.open(self._readable_folder(name))

    def sample_or_demo(self, name: str, models: Callable[[], ModelSet]) -> Sample:
        """The demo is scored by whichever models are in use, which are opened only if it is asked for."""
        return demo_sample(models()) if name == DEMO else self.sample(name)

    def has_sample(self, name: str) -> bool:
        return self._readable_folder(name).exists()

    def owns_sample(self, name: str) -> bool:
        return self._sample_folder(name).exists()

    def new_sample_folder(self, name: str) -> Path:
        if self._sample_name_is_taken(name):
            raise GneissError(f"There is already a sample called {name!r}. Choose another name, or delete it first.")
        self._require_room()
        return self._sample_folder(name)

    def free_sample_name(self, wish: str, reserved: Collection[str] = ()) -> str:
        wish = " ".join(wish.split())[: MAX_NAME_LENGTH - 5].strip() or "Sample"
        return free_name(wish, lambda name: name in reserved or self._sample_name_is_taken(name))

    def delete_sample(self, name: str) -> None:
        """Its labels go too, unless a rescored copy shares them."""
        if self.has_sample(name) and not self.owns_sample(name):
            self.access.require_host("delete the host's samples")
        info = self.samples().items.get(name)
        discard(self._sample_folder(name))
        free_deleted_samples()
        others = self.samples()
        if info and not others.errors and info.documents_id not in (o.documents_id for o in others.items.values()):
            self.labels_file(info).unlink(missing_ok=True)

    def can_delete(self, file: Path) -> bool:
        return any(file.is_relative_to(self.root / kind) for kind in ("samples", "settings", "labels"))

    def delete_unreadable(self, file: Path) -> None:
        """A sample, setting or file of labels whose name cannot be read either."""
        if not self.can_delete(file):
            raise GneissError(f"{file} is not yours to delete.")
        if file.name == INFO_FILE:
            discard(file.parent)
        else:
            file.unlink(missing_ok=True)

    def labels(self, sample: Sample) -> Labels:
        return read_labels(self.labels_file(sample.info))

    def labelled_samples(self, names: Iterable[str], models: Callable[[], ModelSet]) -> list[tuple[Sample, Labels]]:
        samples = [self.sample_or_demo(name, models) for name in names]
        return [(sample, self.labels(sample)) for sample in samples]

    def change_labels(self, sample: Sample, change: Callable[[Labels], Labels]) -> None:
        change_labels(self.labels_file(sample.info), change)

    def settings(self) -> Listing[Setting]:
        """A visitor's own stands in for the host's of the same name."""
        borrowed = [self.host._setting_file(name) for name in sorted(self.shown_settings)] if self.host else []
        return _listing([*filter(Path.exists, borrowed), *sorted(self.root.glob("settings/*.json"))], Setting.read)

    def setting(self, choice: str) -> Setting:
        """A preset, a saved setting, or for the host a setting file."""
        if choice in PRESETS:
            return PRESETS[choice]
        for path in [self._setting_file(choice), *([Path(choice)] if not self.access.is_shared else [])]:
            if path.is_file():
                return Setting.read(path)
        for name, preset in PRESETS.items():  # as the app shows it
            if choice.lower() in (name, setting_title(name).lower()):
                return preset
        known = ", ".join([*PRESETS, *self.settings().items])
        raise GneissError(f"There is no setting or setting file called {choice!r}. The settings are: {known}.")

    def has_setting(self, name: str) -> bool:
        return self._setting_file(name).exists()

    def save_setting(self, setting: Setting, *, overwrite: bool = False) -> None:
        name = checked_name(setting.name)
        if name.lower() in {taken.lower() for preset in PRESETS for taken in (preset, setting_title(preset))}:
            raise GneissError(f"{name!r} is the name of a preset. Choose another.")
        if name.endswith(CHANGED):
            raise GneissError(f"{CHANGED.strip()} marks what is not saved. Choose a name that does not end in it.")
        path = self._setting_file(name)
        if not path.exists():
            self._require_room()
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent / "lock"):
            if path.exists() and not overwrite:
                raise GneissError(f"There is already a setting called {name!r}.")
            try:
                Setting.read(path)
            except NewerFormat:
                raise
            except GneissError:  # absent or damaged
                pass
            setting.changed(name=name).write(path)

    def delete_setting(self, name: str) -> None:
        self._setting_file(name).unlink(missing_ok=True)

    def _require_room(self) -> None:
        most_bytes, most_items = self.access.disk_bytes, self.access.stored_items
        if most_items and len([*self.root.glob("samples/*"), *self.root.glob("settings/*.json")]) >= most_items:
            raise GneissError(f"A visitor can keep {most_items} samples and settings. Delete one first.")
        if most_bytes and _bytes_below(self.root) >= most_bytes:
            raise GneissError(f"A visitor can keep {size(most_bytes)}. Delete a sample first.")
        if most_bytes and _bytes_below(self.root.parent) >= FULL_VISITORS * most_bytes:
            raise GneissError("The space for visitors is full. Try again later.")

    def _sample_name_is_taken(self, name: str) -> bool:
        return name == DEMO or self.has_sample(name)

    def _sample_folder(self, name: str) -> Path:
        return self.root / "samples" / file_stem(name)

    def _readable_folder(self, name: str) -> Path:
        is_borrowed = name in self.shown and not self.owns_sample(name)
        return (self.host if self.host and is_borrowed else self)._sample_folder(name)

    def labels_file(self, info: SampleInfo) -> Path:
        return self.root / "labels" / f"{file_stem(info.documents_id)}.json"

    def _setting_file(self, name: str) -> Path:
        return self.root / "settings" / f"{file_stem(' '.join(name.split()))}.json"


def _bytes_below(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # another visitor's job is at work
                total += Path(parent, name).stat().st_size
    return total


def _listing[Item: (SampleInfo, Setting)](paths: Iterable[Path], read: Callable[[Path], Item]) -> Listing[Item]:
    listing: Listing[Item] = Listing({}, {})
    for path in paths:
        try:
            item = read(path)
            listing.items[item.name] = item
        except GneissError as error:
            listing.errors[path] = str(error)
    return listing
