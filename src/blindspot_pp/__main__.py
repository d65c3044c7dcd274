"""The `blindspot-pp` process: runs the command, and ends cleanly when it is interrupted."""

import _thread
import gc
import os
import signal
import sys
import threading

_SECONDS_TO_TIDY_UP = 3
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def main() -> None:
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        # Python drops an exception that lands in a finaliser, so it is raised again until we end.
        again = threading.Timer(_SECONDS_TO_TIDY_UP, _thread.interrupt_main, [number])
        again.daemon = True
        again.start()
        sys.unraisablehook = lambda _: None
        raise KeyboardInterrupt

    for number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, interrupt)
    # Loading the libraries makes 300,000 lasting objects, which would be searched many times over.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        from blindspot_pp import cli

        cli.main()
    finally:
        if received:  # a normal exit can abort while JAX is still working in another thread
            os._exit(128 + received[0])
        gc.freeze()  # collecting the libraries' objects would only delay the exit


if __name__ == "__main__":
    main()
