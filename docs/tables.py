"""Rewrites the manual's generated tables from their sources, or checks that they are current.

A table stands in its page between `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import argparse
import inspect
import re
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import click

from kempool import _native
from kempool._board import figures
from kempool._board import table as hardware_table
from kempool._cli import main as cli

ROOT = Path(__file__).resolve().parents[1]
#: An option that this many commands have alike is described once, for all of them.
SHARED_BY = 5


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers: int = 0) -> str:
    """The last `numbers` columns are aligned to the right."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"

    rule = "|---" * (len(headings) - numbers) + "|--:" * numbers + "|\n"
    return line(headings) + rule + "".join(map(line, rows))


def _contexts(context: click.Context) -> Iterator[click.Context]:
    """That of a command, and those of all the visible commands below it."""
    yield context
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            if (command := group.get_command(context, name)) and not command.hidden:
                yield from _contexts(click.Context(command, context, name))


def _markdown(text: str) -> str:
    """Marks a help text's flags and variables as code."""
    code = r"`[^`]*`|(?<![\w-])(--[a-z][\w-]*|\$\w+|KEMPOOL_\*)"
    marked = re.sub(code, lambda it: f"`{it[1]}`" if it[1] else it[0], " ".join(text.split()))
    return re.sub(r"\[(\d+)<=x<=(\d+)\]", r"[from \1 to \2]", marked)


def _options(context: click.Context) -> list[tuple[str, str]]:
    options = (it for it in context.command.params if isinstance(it, click.Option))
    records = filter(None, (it.get_help_record(context) for it in options))
    return [(f"`{flags}`", _markdown(meaning)) for flags, meaning in records]


def _paragraphs(command: click.Command) -> Iterator[str]:
    if not command.help:
        sys.exit(f"the command {command.name} has no help text")
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        verbatim = paragraph.removeprefix("\b\n")
        yield f"```text\n{verbatim}\n```\n" if verbatim != paragraph else _markdown(verbatim) + "\n"


def commands() -> str:
    contexts = list(_contexts(click.Context(cli.kempool, info_name="kempool")))
    uses = Counter(option for context in contexts for option in _options(context))
    shared = [option for option, count in uses.items() if count >= SHARED_BY]
    parts = ["## Shared options\n", table(["Option", "Meaning"], shared)]
    for context in contexts:
        command, path = context.command, context.command_path
        usage = " ".join([path, *command.collect_usage_pieces(context)])
        level = "#" * max(2, len(path.split()))
        parts += [f"{level} {path}\n", f"`{usage}`\n", *_paragraphs(command)]
        options = _options(context)
        if own := [it for it in options if it not in shared]:
            parts.append(table(["Option", "Meaning"], own))
        if others := [f"`{it[0].strip('`').split()[0]}`" for it in options if it in shared]:
            parts.append(f"[Shared options](#shared-options): {', '.join(others)}.\n")
    return "\n".join(parts)


def metrics() -> str:
    """Asks a server with a store and a token issuer, since those have metrics of their own."""
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as issuer:
        program = Path(sys.executable).with_name("kempool")
        subprocess.run([program, "pki", "init", folder], capture_output=True, check=True)
        variables = {
            "KEMPOOL_CONFIG": f"{folder}/kempool.toml",
            "KEMPOOL_AUDIT_LOG": f"{folder}/audit.log",
            "KEMPOOL_LOG_LEVEL": "error",
            "KEMPOOL_TOKENS_ISSUER": f"https://127.0.0.1:{issuer.getsockname()[1]}",
            "KEMPOOL_TOKENS_AUDIENCE": "kempool",
            "KEMPOOL_TOKENS_CA": f"{folder}/ca.pem",
        }
        chosen = _native.Settings(listen=["127.0.0.1:0"], http="127.0.0.1:0", environ=variables)
        server = _native.Server(chosen)
        found = server.metrics()
        server.stop()
    rows = (
        [f"`{it.name}`", it.kind, ", ".join(f"`{name}`" for name in it.label_names), it.help]
        for it in found
    )
    return table(["Metric", "Type", "Labels", "Meaning"], sorted(rows))


def _entries(macro: str) -> Iterator[tuple[str, str, str]]:
    """The name, the text after it and the doc comment of each entry of a Rust macro's call."""
    call = re.compile(rf"^{macro}! {{\n(.*?)^}}", re.M | re.S)
    sources = (path.read_text() for path in ROOT.glob("service/crates/*/src/**/*.rs"))
    [body] = [body for source in sources for body in call.findall(source)]
    for comment, name, rest in re.findall(r'((?: *///.*\n)*) *\w+ = "(.+?)"(.*)', body):
        if not comment:
            sys.exit(f"{name} needs a doc comment in {macro}!, for the manual")
        yield name, rest.strip(",; "), " ".join(comment.replace("///", "").split())


def errors() -> str:
    rows = []
    for name, code, comment in _entries("reasons"):
        cause, _, retry = comment.partition(" Retry: ")
        if not retry:
            sys.exit(f"the doc comment of {name} must end with `Retry: no.`, or say when to")
        status = re.sub(r"(?<=.)(?=[A-Z])", "_", code).upper()
        rows.append([f"`{name}`", f"`{status}`", cause, retry.removesuffix(".")])
    return table(["Reason", "Code", "Cause", "Retry"], rows)


def rights() -> str:
    return table(["Right", "Allows"], ([f"`{it[0]}`", it[2]] for it in _entries("rights")))


def settings(*sections: str) -> str:
    """The settings in these tables of the file. Those outside any table are in the section ""."""
    source = (ROOT / "service/crates/settings/src/definitions.rs").read_text()
    setting = r'((?: *///.*\n)+) *([\w.]+) = "(.*?)"(?: or "(.*?)")?,'
    rows = []
    for comment, key, default, dev_default in re.findall(setting, source):
        meaning, _, unset = " ".join(comment.replace("///", "").split()).partition(" Default: ")
        shown = f"`{default}`" if default else unset or "none"
        shown += f"; `{dev_default}` under `--dev`" if dev_default else ""
        variable = "KEMPOOL_" + key.replace(".", "_").upper()
        if key.rpartition(".")[0] in sections:
            rows.append([f"`{key}`", f"`{variable}`", shown, meaning])
    return table(["Key", "Variable", "Default", "Meaning"], rows)


def hardware() -> str:
    headings = hardware_table.HEADINGS
    return table(headings, hardware_table.rows(figures.load()), len(headings) - 2)


def routes() -> str:
    headings = hardware_table.ROUTE_HEADINGS
    return table(headings, hardware_table.route_rows(figures.load()), len(headings) - 2)


def keygen_stages() -> str:
    builds = [it for it in figures.load().cycles if it.family == "mceliece-keygen"]
    builds = [it for it in builds if it.algorithm == it.variant]
    rows = [
        [it.algorithm, f"`{it.preset}`", *(f"{n:,}" for n in [*it.stages.values(), it.cycles])]
        for it in builds
    ]
    stages = list(builds[0].stages)
    return table(["Set", "Preset", *stages, "Total"], rows, len(stages) + 1)


TABLES: dict[str, tuple[str, Callable[[], str]]] = {
    "commands": ("docs/reference/commands.md", commands),
    "metrics": ("docs/reference/metrics.md", metrics),
    "errors": ("docs/reference/api.md", errors),
    "rights": ("docs/reference/security.md", rights),
    "settings": ("docs/reference/configuration.md", lambda: settings("")),
    "tls-settings": ("docs/reference/configuration.md", lambda: settings("tls", "board_tls")),
    "token-settings": ("docs/reference/configuration.md", lambda: settings("tokens")),
    "limit-settings": ("docs/reference/configuration.md", lambda: settings("limits")),
    "pool-settings": ("docs/reference/configuration.md", lambda: settings("pool")),
    "store-settings": ("docs/reference/configuration.md", lambda: settings("store")),
    "hardware": ("docs/hardware/figures.md", hardware),
    "routes": ("docs/hardware/figures.md", routes),
    "keygen-stages": ("docs/hardware/mceliece-keygen.md", keygen_stages),
}


def renew(name: str, check: bool) -> bool:
    """Whether the table was current. Unless `check` is set, it is afterwards."""
    page, render = TABLES[name]
    old = (ROOT / page).read_text("utf-8")
    start, end = f"<!-- generated: {name} -->\n", "<!-- end -->\n"
    before, found, rest = old.partition(start)
    if not found or end not in rest:
        sys.exit(f"{page} has lost the comments that mark its table of {name}")
    new = before + start + render() + end + rest.partition(end)[2]
    if new != old and not check:
        (ROOT / page).write_text(new, "utf-8")
    return new == old


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if one is stale")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(TABLES)}; by default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TABLES):
        parser.error(f"there is no table named {', '.join(sorted(unknown))}")
    stale = [name for name in arguments.names or TABLES if not renew(name, arguments.check)]
    if stale and arguments.check:
        pages = ", ".join(TABLES[name][0] for name in stale)
        sys.exit(f"Stale: {pages}. Run `.venv/bin/python docs/tables.py {' '.join(stale)}`")


if __name__ == "__main__":
    main()
