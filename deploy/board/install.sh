#!/bin/bash
# Installs kempool's agent on a PYNQ 3.0 or 3.1 image, or on Kria-PYNQ, from the wheel beside this
# script. Running it again upgrades the agent and keeps its settings and state. It needs no network
# and no correct clock, and never changes the image's own Python packages.
set -euo pipefail
shopt -s nullglob
umask 022

usage() {
    cat <<'END'
usage: sudo ./install.sh [OPTION]...

Names the doors of the image that would leak keys, and installs nothing while one is open.

  --close      close those doors first; a terminal is needed to choose a new password
  --uninstall  remove the agent; its settings, certificates and bitstreams stay
  --root DIR   work on a mock image in DIR, for tests; its systemctl must come first on PATH
END
}

fail() {
    printf 'error: %s\n' "$1" >&2
    exit "${2:-1}"
}

root='' uninstall='' close=()
while (($#)); do
    case $1 in
    --close) close=(--close) ;;
    --uninstall) uninstall=yes ;;
    --root)
        [[ -d ${2-} ]] || fail "$1 needs a folder" 2
        root=$(realpath -- "$2")
        root=${root%/}
        shift
        ;;
    --allow-jupyter) fail "Jupyter gives root, so no agent may run beside it: give --close" 2 ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && fail "unknown option $1" 2 ;;
    esac
    shift
done
[[ $uninstall && ${close[*]} ]] && fail "give --close or --uninstall, not both" 2

here=$(dirname -- "$(realpath -- "$0")")
python=$root/usr/local/share/pynq-venv/bin/python3
library=$root/opt/kempool-agent
bitstreams=$root/opt/kempool
settings=$root/etc/kempool-agent
state=$root/var/lib/kempool-agent
firmware=$root/lib/firmware
command=$root/usr/local/bin/kempool-agent
unit=$root/etc/systemd/system/kempool-agent.service

# Neither the host's systemctl nor a link out of the mock may carry a change to the host.
check_confinement() {
    local systemctl path
    systemctl=$(command -v systemctl) || fail "systemctl is not on PATH"
    for path in "$systemctl" "$library" "$bitstreams" "$settings" "$state" "$firmware" \
        "$command" "$unit"; do
        [[ $(realpath -m -- "$path") == "$root"/* ]] || fail "$path is outside $root" 2
    done
}

remove_agent() {
    if [[ -e $unit ]]; then
        systemctl disable --now kempool-agent.service
    fi
    rm -rf -- "$unit" "$command" "$library" "$library.new" "$state" "$firmware/kempool-overlay.bin"
    systemctl daemon-reload
    echo "Removed the agent. /etc/kempool-agent, with the board's key, and /opt/kempool are kept."
}

find_wheel() {
    local wheels=("$here"/kempool_accel-*.whl)
    ((${#wheels[@]})) || fail "there is no wheel in $here.
Run \`make bundle BOARD=pynq-z2\` (or kv260) in a checkout on your own machine, unpack
dist/kempool-agent-BOARD.tar.gz on the board, and run the install.sh in it."
    ((${#wheels[@]} == 1)) ||
        fail "$here has ${#wheels[@]} wheels: delete the folder, and unpack one bundle afresh"
    echo "${wheels[0]}"
}

# Checks that the wheel suits the image, and prints pynq's folder. Importing pynq would take
# seconds, and need XRT's environment.
check_image() {
    [[ -x $python ]] || fail "$python is missing: this is not a PYNQ 3 image"
    "$python" -IB - "$1" <<'END'
import sys
from importlib import machinery, metadata, util

BOARDS = {"armv7l": "pynq-z2", "aarch64": "kv260"}

# The suffix is like .cpython-310-arm-linux-gnueabihf.so. uname would name the kernel's processor.
processor = machinery.EXTENSION_SUFFIXES[0].split("-")[2]
processor = "armv7l" if processor == "arm" else processor
built_for = sys.argv[1].removesuffix(".whl").rpartition("-")[2].split("_", 3)[-1]
if built_for != processor:
    advice = f": use kempool-agent-{BOARDS[processor]}.tar.gz" if processor in BOARDS else ""
    sys.exit(f"error: this bundle is for {built_for}, and the image's Python for {processor}{advice}")
try:
    version = metadata.version("pynq")
except metadata.PackageNotFoundError:
    sys.exit(f"error: {sys.executable} has no pynq")
if version.split(".")[:2] not in (["3", "0"], ["3", "1"]):
    sys.exit(f"error: the agent needs pynq 3.0 or 3.1, and this image has {version}")
print(util.find_spec("pynq").submodule_search_locations[0])
END
}

# Everything that can fail happens beside the running agent, which is left as it is until then.
stage() {
    rm -rf -- "$library.new"
    trap 'rm -rf -- "$library.new"' EXIT
    "$python" -IB - "$1" "$library.new" <<'END'
import sys
import zipfile
import zlib

try:
    zipfile.ZipFile(sys.argv[1]).extractall(sys.argv[2])
except (EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
    sys.exit(f"error: can't unpack {sys.argv[1]}: {error}")
END
    printf 'from kempool_accel.agent.cli import main\n\nmain()\n' >"$library.new/main.py"
    # Bytecode that is checked by hash stays valid whatever happens to the files' times.
    "$python" -IB -m compileall -q --invalidation-mode checked-hash "$library.new/kempool_accel"
    "$python" -EsB "$library.new/main.py" doctor --help >/dev/null ||
        fail "the agent does not run on this image's Python"
}

check_doors() {
    local advice="Run this again with --close." outcome="Nothing was installed."
    "$python" -IB "$library.new/kempool_accel/doors.py" --root "$root/" "${close[@]}" && return
    [[ ${close[*]} ]] && advice="Mend what is named above, and run this again with --close."
    [[ -e $unit ]] && outcome="The agent that was there has been neither upgraded nor stopped."
    fail "a board sees private keys, and this one has open doors. $outcome
$advice"
}

replace_agent() {
    if [[ -e $unit ]]; then
        systemctl stop kempool-agent.service
    fi
    rm -rf -- "$library"
    mv -- "$library.new" "$library"
    install -D -m 755 -- "$here/kempool-agent" "$command"
    install -D -m 644 -- "$here/kempool-agent.service" "$unit"
    sed -i "s|^ReadWritePaths=.*/pl_server$|ReadWritePaths=${1#"$root"}/pl_server|" "$unit"
    install -d -m 700 -- "$settings"
    [[ -e $settings/agent.env ]] || install -m 600 -- "$here/agent.env" "$settings"
    mkdir -p -- "$bitstreams" "$firmware"
    systemctl daemon-reload
}

start_agent() {
    local missing=() name
    for name in board.pem board.key ca.pem; do
        [[ -e $settings/$name ]] || missing+=("/etc/kempool-agent/$name")
    done
    if ((${#missing[@]})); then
        echo "Installed. The agent still needs ${missing[*]}, and bitstreams in /opt/kempool."
        echo "Then check the board, and run this again to start the agent:"
        echo "    sudo kempool-agent doctor"
        printf '    sudo %q\n' "$here/install.sh"
    else
        systemctl enable --now kempool-agent.service
        echo "Installed and started. Its log: journalctl -u kempool-agent"
    fi
}

if [[ $root ]]; then check_confinement; fi
if [[ ! $uninstall ]]; then wheel=$(find_wheel); fi
[[ $root || $EUID == 0 ]] || fail "run this with sudo"
if [[ $uninstall ]]; then
    remove_agent
else
    pynq=$(check_image "$wheel")
    stage "$wheel"
    check_doors
    replace_agent "$pynq"
    start_agent
fi
