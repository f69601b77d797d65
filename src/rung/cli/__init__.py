"""The `rung` command. It holds no logic that the Python API lacks."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

from rung._core.errors import RungError, RungWarning
from rung._core.progress import say
from rung._core.text import printable
from rung._disk.files import cannot_write


def _worded(error: Exception) -> str:
    from cyclopts import MissingArgumentError, UnknownOptionError, UnusedCliTokensError

    if (
        isinstance(error, UnknownOptionError)
        and "compare" in (error.command_chain or ())
        and (error.token.keyword or error.token.value).startswith("--learner")
    ):
        return (
            "A study names its learners in --methods, as in "
            "--methods ridge,patches:method=corn,patches:method=exp-mse."
        )
    if isinstance(error, UnusedCliTokensError):
        stray = " ".join(error.unused_tokens or ())
        return f"Unexpected {stray!r}. Join a list with commas, and quote a name with spaces."
    if isinstance(error, MissingArgumentError) and error.argument:
        return f"{error.argument.name} is required, with a value. See --help."
    return str(error) if isinstance(error, RungError) else f"{error} See --help."


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit codes: 2 for a mistake in the input, 1 if some rows failed, 130 if it is stopped."""
    if arguments is None:
        # The process is Rung's own. Its libraries make a million lasting objects, and searching
        # those for garbage again and again, and at the exit, would take a fifth of a small fit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # `kill` and a job scheduler then stop it as Ctrl-C does, with its drafts deleted.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    from cyclopts import CycloptsError

    from rung.cli.commands import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows gives a file or a pipe its own code page, in which most names cannot be written.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings():
        show_others = warnings.showwarning
        warnings.simplefilter("default", RungWarning)
        warnings.showwarning = lambda message, category, *place, **rest: (
            say(f"Warning: {message}")
            if category is RungWarning
            else show_others(message, category, *place, **rest)
        )
        try:
            code = int(app(arguments) or 0)
            sys.stdout.flush()
            return code
        except (RungError, CycloptsError) as error:
            print(printable(f"Error: {_worded(error)}"), file=sys.stderr)
            return 2
        except KeyboardInterrupt as stop:
            command = next(iter(sys.argv[1:] if arguments is None else arguments), None)
            advice = ["It goes on with --resume."] if command in ("fit", "compare") else []
            print("Stopped.", *getattr(stop, "__notes__", advice), file=sys.stderr)
            return 130
        except BrokenPipeError:  # As after `| head`.
            _discard_output()
            return 141
        except OSError as error:
            print(printable(f"Error: {_system_fault(error)}"), file=sys.stderr)
            return 2


def _system_fault(error: OSError) -> str:
    if error.filename is None and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        _discard_output()  # Every other write goes through `staged`, which names its file.
        return str(cannot_write("to standard output", error))
    return f"{error}. Check the path and its permissions."


def _discard_output() -> None:
    """Python would try to write what is left, and complain again on exit."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
