"""Finds and closes the doors through which a stock board image would leak keys.

The doctor imports this file. The installer and the agent's unit run it as a script, so it needs
only the standard library: importing the package would load pynq, which takes seconds on a board.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

_DEFAULT_PASSWORDS = {"xilinx": "xilinx", "ubuntu": "ubuntu", "root": "xilinx"}
_JUPYTER = r"jupyter(-?lab|-notebook|-nbclassic|[-_]server)?|notebook"
_PROGRAM_TIMEOUT_S = 120
_EXIT_TIMEOUT_S = 10

_LOGIN_PROMPT = r"""# From kempool's installer: the serial console asks for a password.
[Service]
ExecStart=
ExecStart=-/sbin/agetty -o '-p -- \\u' --keep-baud 115200,57600,38400,9600 %I $TERM
"""


class DoorError(Exception):
    """A door could not be examined or closed. The message says why."""


def read(path: Path) -> str:
    """Empty if it can't be read."""
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


@dataclass(frozen=True)
class Image:
    """The system under `root`. No file or program outside that folder is written or run."""

    root: Path

    def read(self, name: str) -> str:
        return read(self.root / name)

    def write(self, name: str, text: str) -> None:
        """A power cut leaves either the old file or the new one."""
        path = self._inside(self.root / name)
        draft = self._inside(path.with_name(f".{path.name}.new"))
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", errors="surrogateescape") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)

    def program(self, name: str) -> Path:
        if not (found := shutil.which(name)):
            raise DoorError(f"{name} is not on PATH")
        self._inside(Path(found))
        return Path(found)

    def run(self, name: str, *arguments: str) -> str:
        command = [str(self.program(name)), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=_PROGRAM_TIMEOUT_S)
        if done.returncode:
            raise DoorError(f"{name} {' '.join(arguments)} failed: {done.stderr.strip()}")
        return done.stdout

    def unit(self, name: str) -> dict[str, str]:
        wanted = "--property=LoadState,UnitFileState,ActiveState,ExecStart"
        lines = self.run("systemctl", "show", wanted, name).splitlines()
        state = {key: value for key, _, value in (line.partition("=") for line in lines)}
        if "LoadState" not in state:
            raise DoorError(f"systemd gives no state for {name}")
        return state

    def processes(self, program: str) -> dict[str, list[str]]:
        """By process ID, the arguments of each program or Python script that matches a pattern."""
        found = {}
        for path in self.root.glob("proc/[0-9]*/cmdline"):
            words = read(path).split("\0")
            if Path(words[0]).name.startswith("python"):
                words = [word for word in words[1:] if not word.startswith("-")]
            if words and re.fullmatch(program, Path(words[0]).name):
                found[path.parent.name] = words[1:]
        return found

    def is_under(self, program: str) -> bool:
        """Whether this process descends from that program, and so would end with it."""
        candidates, pid = self.processes(program), "self"
        while parent := re.search(r"^PPid:\s*(\d+)", self.read(f"proc/{pid}/status"), re.M):
            if (pid := parent[1]) in candidates:
                return True
        return False

    def _inside(self, path: Path) -> Path:
        if not path.resolve().is_relative_to(self.root.resolve()):
            raise DoorError(f"{path} is outside {self.root}")
        return path.resolve()


@dataclass(frozen=True)
class Door:
    name: str
    risk: str
    #: Says how the door is open, now or after a reboot. It says nothing of a closed one.
    find: Callable[[Image], Iterator[str]]
    close: Callable[[Image], None]

    def problem(self, image: Image) -> str:
        """Empty if the door is closed. One that can't be examined counts as open."""
        try:
            findings = "; ".join(self.find(image))
        except (DoorError, OSError, subprocess.SubprocessError) as error:
            findings = f"not checked: {error}"
        return findings and f"{self.risk} ({findings})"


def _can_start(unit: dict[str, str]) -> bool:
    """Disabling a unit is not enough, since others of the image require Jupyter's."""
    return unit["LoadState"] != "not-found" and unit.get("UnitFileState") != "masked"


def _is_active(unit: dict[str, str]) -> bool:
    return unit.get("ActiveState") not in ("inactive", "failed")


def _find_service(units: tuple[str, ...], program: str | None, image: Image) -> Iterator[str]:
    states = {name: image.unit(name) for name in units}
    if any(map(_is_active, states.values())) or (program and image.processes(program)):
        yield "running now"
    if unmasked := [name for name, state in states.items() if _can_start(state)]:
        yield f"after a reboot, {' and '.join(unmasked)} can start"


def _close_service(units: tuple[str, ...], program: str | None, image: Image) -> None:
    if program and image.is_under(program):
        raise DoorError("this terminal would end with it. Log in by ssh or the serial console")
    for name in units:
        state = image.unit(name)
        if _is_active(state):
            image.run("systemctl", "stop", name)
        if _can_start(state):
            image.run("systemctl", "mask", name)
    if program and (started_by_hand := image.processes(program)):
        image.run("kill", *started_by_hand)
        _await(lambda: not image.processes(program))


def _service(name: str, risk: str, units: tuple[str, ...], program: str | None = None) -> Door:
    find, close = partial(_find_service, units, program), partial(_close_service, units, program)
    return Door(name, risk, find, close)


def _await(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _EXIT_TIMEOUT_S
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)


def _is_swap_line(line: str) -> bool:
    return line.split()[2:3] == ["swap"] and not line.lstrip().startswith("#")


def _swap_units(image: Image) -> list[str]:
    names = sorted({path.name for path in image.root.glob("etc/systemd/system/*/*.swap")})
    # The image's script makes and enables /var/swap at each boot until it has left this mark.
    if not re.search(r"^RESIZED=1$", image.read("etc/environment"), re.M):
        names.append("resizefs.service")
    return [name for name in names if _can_start(image.unit(name))]


def _find_swap(image: Image) -> Iterator[str]:
    for line in image.read("proc/swaps").splitlines()[1:]:
        yield f"{line.split()[0]} is in use now"
    if any(map(_is_swap_line, image.read("etc/fstab").splitlines())):
        yield "after a reboot, /etc/fstab turns it on"
    for name in _swap_units(image):
        yield f"after a reboot, {name} turns it on"


def _close_swap(image: Image) -> None:
    lines = image.read("etc/fstab").splitlines(keepends=True)
    if any(map(_is_swap_line, lines)):
        edited = (f"# {line}" if _is_swap_line(line) else line for line in lines)
        image.write("etc/fstab", "".join(edited))
    for name in _swap_units(image):
        image.run("systemctl", "mask", name)
    image.run("swapoff", "--all")


def _password_hashes(image: Image) -> dict[str, str]:
    """Of the accounts whose password is not locked."""
    accounts = re.findall(r"^([^:\n]+):([^:\n]*):", image.read("etc/shadow"), re.M)
    if not accounts:
        raise DoorError("/etc/shadow is unreadable")
    return {user: hashed for user, hashed in accounts if not hashed.startswith(("!", "*"))}


def _is_known(user: str, hashed: str) -> bool:
    if not hashed or user not in _DEFAULT_PASSWORDS:
        return not hashed
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            import crypt
    except ImportError:
        raise DoorError("this Python has no crypt module") from None
    default = crypt.crypt(_DEFAULT_PASSWORDS[user], hashed)
    if not default or default.startswith("*"):
        raise DoorError(f"the hash of {user}'s password is of an unknown kind")
    return default == hashed


def _find_passwords(image: Image) -> Iterator[str]:
    for user, hashed in _password_hashes(image).items():
        if _is_known(user, hashed):
            yield f"{user} has {'the default' if hashed else 'no'} password"


def _close_passwords(image: Image) -> None:
    """Only root's is ever locked. An ssh key can't stand in for a user's, as sudo asks for it."""
    known = [user for user, hashed in _password_hashes(image).items() if _is_known(user, hashed)]
    for user in sorted(known, key=lambda user: user == "root"):
        if user == "root" and _someone_can_sudo(image):
            image.run("passwd", "--lock", user)
        elif sys.stdin.isatty():
            print(f"Choose a new password for {user}.", flush=True)
            if subprocess.run([image.program("passwd"), user]).returncode:
                raise DoorError(f"the password of {user} was not changed")
        else:
            raise DoorError(
                f"there is no terminal to ask for a new password. Use one (ssh -t), or first give"
                f" {user}:PASSWORD to chpasswd"
            )


def _someone_can_sudo(image: Image) -> bool:
    group = re.search(r"^sudo:.*:(.*)$", image.read("etc/group"), re.M)
    members = set(group[1].split(",") if group else ()) - {"root"}
    return bool(members & _password_hashes(image).keys())


def _has_free_session(image: Image) -> bool:
    return any("-f" in words for words in image.processes("login").values())


def _find_console(image: Image) -> Iterator[str]:
    if _has_free_session(image):
        yield "such a session is open now"
    if "--autologin" in image.unit("serial-getty@ttyPS0.service").get("ExecStart", ""):
        yield "after a reboot, it logs in again"


def _close_console(image: Image) -> None:
    """The console stays, with a login prompt, as the way in when the network is down."""
    image.write("etc/systemd/system/serial-getty@.service.d/zz-kempool.conf", _LOGIN_PROMPT)
    image.run("systemctl", "daemon-reload")
    if _has_free_session(image):
        if image.is_under("login"):
            raise DoorError("you are on the console. Log out, and in again with your password")
        image.run("systemctl", "try-restart", "serial-getty@*.service")
        _await(lambda: not _has_free_session(image))


DOORS = (
    Door("passwords", "anyone can log in and become root", _find_passwords, _close_passwords),
    _service("Jupyter", "it runs code as root, without TLS", ("jupyter.service",), _JUPYTER),
    _service(
        "Samba",
        "it admits xilinx by a default password of its own",
        ("smbd.service", "nmbd.service"),
        "smbd|nmbd",
    ),
    _service(
        "boot.py",
        "it runs as root from the boot partition, and loads the base overlay",
        ("bootpy.service",),
    ),
    Door("swap", "keys could reach the SD card", _find_swap, _close_swap),
    Door("serial console", "it logs in with no password", _find_console, _close_console),
)


def ssh_advice(image: Image) -> Iterator[str]:
    """What only the operator can mend without being locked out. It keeps no agent from starting."""
    folder = image.root / "etc/ssh"
    if not (folder / "sshd_config").exists():
        return
    # Ubuntu's file starts by including the others, and sshd keeps the first value that it reads.
    files = [*sorted(folder.glob("sshd_config.d/*.conf")), folder / "sshd_config"]
    settings = "\n".join(re.split(r"(?im)^\s*Match\s", read(path))[0] for path in files)
    setting = re.search(r"(?im)^\s*PasswordAuthentication[\s=]+(\w+)", settings)
    if not setting or setting[1].lower() != "no":
        yield "ssh takes passwords: once your key works, set PasswordAuthentication no"
    # ssh-keygen ends a public key with the name of the host that made it.
    here = f"@{image.read('etc/hostname').strip()}"
    if any(not read(key).strip().endswith(here) for key in folder.glob("ssh_host_*_key.pub")):
        yield (
            "ssh's host keys were made under another host name, so every copy of the image may"
            " have them: delete /etc/ssh/ssh_host_*, and run ssh-keygen -A"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description="Names the open doors, and fails if there is one.")
    parser.add_argument("--close", action="store_true", help="close them first")
    parser.add_argument("--root", type=Path, default=Path("/"), metavar="DIR")
    args = parser.parse_args()
    image, status = Image(args.root), 0
    for door in DOORS:
        problem = door.problem(image)
        if problem and args.close:
            try:
                door.close(image)
            except (DoorError, OSError, subprocess.SubprocessError) as error:
                print(f"can't close {door.name}: {error}")
            if not (remaining := door.problem(image)):
                print(f"closed: {door.name}: {problem}")
            problem = remaining
        if problem:
            print(f"open: {door.name}: {problem}")
            status = 1
    for advice in ssh_advice(image):
        print(f"advice: {advice}")
    return status


if __name__ == "__main__":
    sys.exit(main())
