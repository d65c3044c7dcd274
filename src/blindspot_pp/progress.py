"""A progress bar on stderr that appears only once work has proved long."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_QUIET_SECONDS = 1.0


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`. The bar shows in a terminal, and leaves no trace behind."""
    start = time.monotonic()
    done = 0.0
    show: Callable[[float], None] | None = None

    def advance(steps: float = 1) -> None:
        nonlocal done, show
        done += steps
        if show is None and time.monotonic() - start > _QUIET_SECONDS:
            show = stack.enter_context(_bar(description, total))
        if show is not None:
            show(done)

    with ExitStack() as stack:
        yield advance


@contextmanager
def _bar(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    # Imported late, because most calls end before a bar is due.
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, force_jupyter=False)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.update(task, completed=done)
