"""Finds misspelt settings, which OpenSSL never shows to a provider. The format is config(5)'s."""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

#: OpenSSL reads these itself, in any provider's section.
_OPENSSLS_OWN = ("module", "activate", "identity", "soft_load")
_MAX_FILES = 100
_MAX_BYTES = 1 << 20


def _lines(path: Path, seen: list[Path]) -> Iterator[str]:
    """The lines of a file, with those of the files that it includes in their places."""
    if len(seen) == _MAX_FILES or not path.is_file():
        return
    seen.append(path)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_MAX_BYTES).replace("\\\n", "")
    for line in text.split("\n"):
        if included := re.match(r'\s*\.include[\s=]+"?([^#"]*)', line):
            name = os.path.expandvars(included[1].strip().replace("ENV::", ""))
            target = Path(os.environ.get("OPENSSL_CONF_INCLUDE", ""), name)
            inside = [*target.glob("*.cnf"), *target.glob("*.conf")]
            for each in sorted(inside) or [target]:
                yield from _lines(each, seen)
        else:
            yield line


def _sections(path: Path) -> dict[str, dict[str, str]]:
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    current = "default"
    for line in _lines(path, []):
        if header := re.match(r"\s*\[\s*(.*?)\s*\]", line):
            current = header[1]
        elif entry := re.match(r"\s*(?:(\w+)::)?([^\s=#]+)\s*=([^#]*)", line):
            sections[entry[1] or current][entry[2]] = entry[3].strip().strip("\"'")
    return sections


def unknown_settings(path: Path, known: Collection[str]) -> list[str]:
    """A remark for each name in the provider's section that nothing reads."""
    sections = _sections(path)
    named = {section.get("kempool") for section in sections.values()}
    values = " ".join(value for section in sections.values() for value in section.values())
    variables = re.findall(r"\$[{(]?(?:\w+::)?(\w+)", values)
    settings = [*known, *_OPENSSLS_OWN]
    remarks = []
    for title, section in sections.items():
        if title in named or "kempool" in Path(section.get("module", "")).name:
            for name in section:
                if name not in (*settings, *variables):
                    close = difflib.get_close_matches(name.lower(), settings, n=1)
                    hint = f" (did you mean {close[0]!r}?)" if close else ""
                    remarks.append(f"[{title}] has no setting {name!r}{hint}")
    return remarks
