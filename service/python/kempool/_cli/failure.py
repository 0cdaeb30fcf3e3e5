"""How commands fail: one line on stderr, and an exit status that says what to do next."""

import contextlib
from collections.abc import Iterator

import click

from kempool import _errors, _native
from kempool._cli.output import printable


class Failure(click.ClickException):
    """The work itself failed."""

    exit_code = 1

    def format_message(self) -> str:
        return "\n".join(map(printable, self.message.split("\n")))


class BadInput(Failure):
    """An argument, file or setting is wrong. Click's own usage errors have this status too."""

    exit_code = 2


class Unavailable(Failure):
    """Trying again later may work."""

    exit_code = 3


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except (_errors.RequestError, _native.InputError, _native.SettingsError) as error:
        raise BadInput(str(error)) from None
    except _errors.TransientError as error:
        is_absent = isinstance(error, _errors.UnavailableError) and error.nothing_listens
        hint = "\nStart one with `kempool serve --dev`, or name another with --server."
        raise Unavailable(f"{error}{hint if is_absent else ''}") from None
    except _native.UnreachableError as error:
        raise Unavailable(str(error)) from None
    except (_errors.KempoolError, _native.Error) as error:
        raise Failure(str(error)) from None
    except UnicodeEncodeError as error:
        raise BadInput(f"{error.object!r} is not valid UTF-8") from None
    except BrokenPipeError:
        raise  # Click ends quietly on this one.
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise Failure(f"{place}{error.strerror or error}") from None
    except KeyboardInterrupt:
        raise click.exceptions.Exit(130) from None
