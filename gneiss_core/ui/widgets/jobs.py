"""Background work and its progress bars. Jobs belong to a workspace, so each of its tabs shows them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import all_cores
from gneiss_core.base.names import digest
from gneiss_core.base.progress import Job, Progress
from gneiss_core.base.wording import compact, duration, size
from gneiss_core.samples.sample import Sample
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import show_error

REFRESH_SECONDS = FIRST_LOOK_SECONDS = 0.4


@dataclass(frozen=True)
class Task:
    job: Job[Any]
    request: Any  # what was asked for, so that it can be asked again
    origin: str  # the button that started it, beside which its status is shown


@st.cache_resource(show_spinner=False)
def _all_tasks() -> dict[tuple[Path, str], dict[str, Task]]:
    return {}


def tasks(kind: str) -> dict[str, Task]:
    return _all_tasks().setdefault((state.workspace().root, kind), {})


def start(kind: str, title: str, request: Any, work: Callable[[Progress], Any], origin: str = "") -> Job[Any]:
    if state.access().is_shared:
        _make_room_for_a_visitor(kind)
    if title in running(kind):
        raise GneissError(f"{title!r} is already under way. Wait for it, cancel it, or use another name.")
    task = tasks(kind)[title] = Task(Job(title, work), request, origin)
    return task.job


def running(kind: str) -> dict[str, Task]:
    return {title: task for title, task in list(tasks(kind).items()) if task.job.running}


def list_unfinished(kind: str) -> dict[str, Task]:
    """Return the tasks that had not ended when this run began. What the run has read may predate their results."""
    return {title: task for title, task in list(tasks(kind).items()) if task.job.ended > state.get_session().run_start}


def _make_room_for_a_visitor(kind: str) -> None:
    if running(kind):
        raise GneissError("A visitor can load one sample at a time. Wait for it, or cancel it.")
    tasks(kind).clear()  # a failed job holds on to its upload
    for (root, _), others in list(_all_tasks().items()):
        if not root.exists() and not any(task.job.running for task in others.values()):
            others.clear()  # that visitor has expired
    if sum(task.job.running for others in list(_all_tasks().values()) for task in list(others.values())) >= all_cores():
        raise GneissError("The server is busy with other visitors' samples. Try again in a moment.")


def dismiss(kind: str, title: str) -> None:
    tasks(kind).pop(title, None)


def watch(kind: str, origin: str = "") -> dict[str, Task]:
    """Shows the running jobs of a kind that `origin` started, and returns those that have ended."""
    current = {title: task for title, task in list(tasks(kind).items()) if task.origin == origin}
    busy = {title: task for title, task in list_unfinished(kind).items() if title in current}
    if busy:
        _progress_bars({title: task.job for title, task in busy.items()})
    return {title: task for title, task in current.items() if title not in busy}


def dismiss_button(kind: str, title: str) -> None:
    actions.button("Dismiss", partial(dismiss, kind, title), f"dismiss_{kind}", on=title)


@st.fragment(run_every=REFRESH_SECONDS)
def progress_caption(verb: str, job: Job[Any], has_news: Callable[[], bool] = lambda: False) -> None:
    """For work that a page starts by itself. The page runs again when it has ended, or has more to show."""
    run = get_script_run_ctx()
    # News is not asked for within the run that draws the page, which would then start over.
    if not job.running or (run and run.fragment_ids_this_run and has_news()):
        st.rerun()
    st.caption(f"{verb} {job.step.fraction:.0%}", width="content")


@st.fragment(run_every=REFRESH_SECONDS)
def _progress_bars(jobs: dict[str, Job[Any]]) -> None:
    if not all(job.running for job in jobs.values()):
        st.rerun()
    for title, job in jobs.items():
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.progress(job.step.fraction, f"**{literal(title)}** · {_status(job)}")
            actions.button("Cancel", job.cancel, "cancel", on=title)


def _status(job: Job[Any]) -> str:
    step, left = job.step, job.seconds_left
    if job.cancelled or not step.total:
        return "Cancelling…" if job.cancelled else f"{step.stage}…"
    amount = size if step.unit == "bytes" else lambda count: f"{compact(count)} {step.unit}"
    parts = [f"{step.stage}: {amount(step.done).removesuffix(' ' + step.unit)} of {amount(step.total)}"]
    if step.unit == "steps":
        parts = [f"{step.stage}: {step.fraction:.0%}"]
    if left is not None:
        parts += ([f"{amount(job.rate)} a second"] if step.unit != "steps" else []) + [f"{duration(left)} left"]
    return " · ".join(parts)


def on_request(
    label: str, title: str, sample: Sample, work: Callable[[Progress], Any], **looks: Any
) -> Job[Any] | None:
    """A button that starts work, and then its progress in the button's place. Returns the job once it has succeeded."""
    # The name of a sample or a classifier can be used again.
    kind = f"on_request_{digest(f'{title} {sample.folder} {sample.info.created} {state.models().provenance}')}"
    job = task.job if (task := watch(kind).get(title)) else None
    if list_unfinished(kind):
        return None
    if job and not job.error and not job.cancelled:
        return job
    actions.button(label, partial(start, kind, title, None, work), kind, **looks)
    if job and job.error:
        show_error(job.error)
    return None
