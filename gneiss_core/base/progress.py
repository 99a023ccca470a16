"""How long work reports its progress, and runs in the background where it can be watched and cancelled."""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from gneiss_core.base.errors import GneissError, as_user_error


@dataclass(frozen=True)
class Step:
    stage: str
    done: int
    total: int
    unit: Literal["bytes", "documents", "files", "steps"] = "bytes"

    @property
    def fraction(self) -> float:
        return min(self.done / self.total, 1.0) if self.total else 0.0


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """Progress that nobody watches."""


class Cancelled(BaseException):
    """Unwinds a job. Like KeyboardInterrupt, it must pass through handlers meant for bad input."""


class Job[Result]:
    """Work on a thread of its own. It stops at its next report of progress once it is cancelled."""

    def __init__(self, title: str, work: Callable[[Progress], Result]) -> None:
        self.title = title
        self.step = Step("Starting", 0, 0)
        self.result: Result | None = None
        self.error: GneissError | None = None
        self.cancelled = False
        self.started, self.ended = time.monotonic(), math.inf
        self._stage_start = (self.started, 0)
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self.ended == math.inf

    @property
    def rate(self) -> float:
        """Units a second, in the current stage."""
        started, done_at_start = self._stage_start
        return max(self.step.done - done_at_start, 0) / max(time.monotonic() - started, 1e-9)

    @property
    def seconds_left(self) -> float | None:
        """Until the end of the current stage."""
        step, rate = self.step, self.rate
        return max(step.total - step.done, 0) / rate if rate else None

    def cancel(self) -> None:
        self.cancelled = True

    def wait(self, seconds: float | None = None) -> None:
        self._thread.join(seconds)

    def _report(self, step: Step) -> None:
        if self.cancelled:
            raise Cancelled
        if step.stage != self.step.stage:
            self._stage_start = (time.monotonic(), step.done)
        self.step = step

    def _run(self, work: Callable[[Progress], Result]) -> None:
        try:
            self.result = work(self._report)
        except Cancelled:
            pass
        except (GneissError, OSError) as error:
            self.error = as_user_error(error)
        except Exception:
            logging.getLogger(__name__).exception("%s failed", self.title)
            self.error = GneissError("An unexpected error stopped it. The terminal shows the details.")
        finally:
            self.ended = time.monotonic()
