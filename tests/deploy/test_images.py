"""The images, built by buildah, and running the commands of the Compose file and of the chart.

No engine is involved. Containers are chroots in one network namespace, where each name has a
loopback address. Debian's PostgreSQL and Prometheus stand in for their images; Grafana is left out.
"""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from containers import Buildah, output
from deploy_rig import ALG, Daemon, compose_model, documented_values, pod_files, rendered
from testkit import keys
from testkit.programs import from_conda
from testkit.serving import PATIENCE, wait_until

pytestmark = pytest.mark.full

# What the official images do with their variables and default arguments.
_STAND_INS = {
    "postgres": """
        PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
        export PGDATA=/var/lib/postgresql/data
        as="setpriv --reuid postgres --regid postgres --clear-groups"
        install --owner postgres "$POSTGRES_PASSWORD_FILE" /tmp/password
        chown postgres $PGDATA
        $as initdb --no-sync --username "$POSTGRES_USER" --pwfile /tmp/password --auth scram-sha-256
        echo "CREATE DATABASE $POSTGRES_USER" | $as postgres --single postgres
        exec $as postgres -c listen_addresses='*' -c dynamic_shared_memory_type=mmap
    """,
    "prometheus": """
        exec prometheus --config.file=/etc/prometheus/prometheus.yml --storage.tsdb.path=/prometheus
    """,
}
_GET = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """KEMPOOL_TEST_WHEELS, a folder with a wheel, saves the ten minutes of the Rust stage."""
    buildah = Buildah(tmp_path_factory.mktemp("buildah"))
    try:
        buildah.make_base()
        wheels = os.environ.get("KEMPOOL_TEST_WHEELS") or buildah.compile_wheel()
        for target in ("server", "board", "nginx"):
            buildah.build(target, f"--build-context=wheel={wheels}")
        buildah.extend("others", "postgresql", "prometheus")
        yield buildah
    finally:
        buildah("rmi", "--all", "--force")


class Host(contextlib.ExitStack):
    """Runs containers, which can reach each other and nothing else."""

    def __init__(self, buildah, folder, names):
        super().__init__()
        self._buildah, self._folder, self._roots = buildah, folder, {}
        script = "ip link set lo up && echo up && exec sleep infinity"
        holder = Daemon(["unshare", "--net", "sh", "-c", script], folder / "network.log")
        self.enter_context(holder).wait_for(lambda: "up" in holder.log, "a network")
        self.enter = ["nsenter", f"--net=/proc/{holder.process.pid}/ns/net"]
        self._hosts = folder / "hosts"
        self._hosts.write_text("".join(f"127.0.1.{n} {it}\n" for n, it in enumerate(names, 1)))

    def container(self, name, image, variables=(), mounts=(), options=()):
        """The start of a command line that runs a program in it."""
        container = self._buildah.container(image)
        self.callback(self._buildah, "rm", container)
        self._roots[name] = self._buildah("mount", container)
        (self._folder / f"{name}.made").touch()
        words = [*self.enter, *self._buildah.command, "run", "--isolation=chroot", "--no-hosts"]
        words += options
        words += [f"--env={name}={value}" for name, value in dict(variables).items()]
        words += [f"--volume={mount}" for mount in (f"{self._hosts}:/etc/hosts", *mounts)]
        return [*map(str, words), container]

    def start(self, name, command):
        return self.enter_context(Daemon(command, self._folder / f"{name}.log"))

    def written(self, name):
        """Files that it has changed outside its volumes."""
        newer = ["-type", "f", "-newer", self._folder / f"{name}.made", "-size", "+0"]
        return output("find", self._roots[name], *newer).split()


def succeeds(command):
    return subprocess.run(command, capture_output=True).returncode == 0


def answer(*command):
    return json.loads(output(*command, "--json"))


def test_the_images_are_small_and_have_no_root_and_no_compiler(buildah, tmp_path):
    base = buildah.megabytes("base")
    with Host(buildah, tmp_path, []) as host:
        for image, most in ("server", 180), ("board", 320), ("nginx", 40):
            size = buildah.megabytes(image)
            print(f"{image}: {size} MB, of which the base is {base}")
            assert size - base < most
            inside = host.container(image, image)
            assert output(*inside, "id", "-u") == "10001"
            assert not succeeds([*inside, "sh", "-c", "command -v cc || command -v pip"])


def test_the_server_answers_from_inside_its_image_and_stops_on_a_signal(buildah, tmp_path):
    config, good = buildah.config("server"), keys.exchange()
    with Host(buildah, tmp_path, []) as host:
        inside = host.container("server", "server")
        check = [*inside, *config["Healthcheck"]["Test"][1:]]
        assert not succeeds(check)
        server = host.start("server", [*inside, *config["Entrypoint"], *config["Cmd"]])
        server.wait_for(lambda: succeeds(check), "the health check")
        call = f"kempool.Client().keygen('{ALG}', seed={good.seed!r}).public_key.hex()"
        printed = output(*inside, "python", "-c", f"import kempool; print({call})")
        assert printed == good.public_key.hex()
        [own] = [it for it in server.process.children(recursive=True) if it.name() == "kempool"]
        own.send_signal(signal.SIGTERM)
        assert server.process.wait(PATIENCE) == 0


class Stack(Host):
    """Does docker-compose's part for its own reading of the file."""

    def __init__(self, buildah, folder):
        self.services = compose_model()["services"]
        super().__init__(buildah, folder, self.services)
        self.inside, self.commands, self.running = {}, {}, {}

    def volume(self, name, mode=0o755):
        (place := self._folder / "volumes" / name).mkdir(parents=True, exist_ok=True)
        place.chmod(mode)
        return place

    def create(self, name):
        service = self.services[name]
        mounts = [f"{self.volume(f'{name}-tmp', 0o1777)}:{it}" for it in service.get("tmpfs", [])]
        for it in service["volumes"]:
            source = it["source"] if it["type"] == "bind" else self.volume(it["source"])
            if it["target"] == "/var/lib/kempool":
                # An engine gives an empty volume the owner of the image's folder.
                os.chown(source, 10001, 10001)
            mounts.append(f"{source}:{it['target']}{':ro' if it.get('read_only') else ''}")
        options = [f"--user={service['user']}"] if "user" in service else []
        if "cap_drop" in service:
            # buildah drops after it adds, so ALL is spelt out.
            defaults = {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"}
            defaults |= {"NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"}
            options += [f"--cap-drop=CAP_{it}" for it in defaults - {*service.get("cap_add", [])}]
        image, check = service.get("build", {}).get("target", "others"), service.get("healthcheck")
        config = self._buildah.config(image)
        if image == "others":
            words = ["sh", "-ec", _STAND_INS[name]]
        elif not (words := service.get("entrypoint")):
            words = [*(config["Entrypoint"] or []), *(service.get("command") or config["Cmd"])]
        inside = self.container(name, image, service.get("environment", {}), mounts, options)
        self.inside[name], self.commands[name] = inside, [*inside, *words]
        return (check or config.get("Healthcheck") or {}), inside

    def up(self, name):
        if name in self.inside:
            return
        for needed in self.services[name].get("depends_on", {}):
            self.up(needed)
        check, inside = self.create(name)
        if "restart" not in self.services[name]:
            output(*self.commands[name])
            return
        daemon = self.running[name] = self.start(name, self.commands[name])
        if test := check.get("test") or check.get("Test"):
            daemon.wait_for(lambda: succeeds([*inside, *test[1:]]), f"{name} to be healthy")

    def kempool(self, *words):
        return answer(*self.inside["kempool"], "kempool", *words)

    def get(self, url):
        return output(*self.inside["kempool"], "python", "-c", _GET, url)


def wait_for_boards(command, count, *daemons):
    def ready():
        for daemon in daemons:
            assert daemon.process.poll() is None, daemon.log
        boards = answer(*command, "kempool", "board", "list")
        return [board["state"] for board in boards] == ["ready"] * count and boards

    return wait_until(ready, "the boards", 5 * PATIENCE, pause=2)


def test_the_compose_files_services_work_together(buildah, tmp_path):
    with Stack(buildah, tmp_path) as stack:
        for name in stack.services.keys() - {"grafana", "kempool"}:
            stack.up(name)
        stack.create("kempool")
        boards = wait_for_boards(stack.inside["kempool"], 2, *stack.running.values())
        assert {board["name"] for board in boards} == {"board-1", "board-2"}

        stack.kempool("key", "create", "trial", "--alg", ALG, "--hardware", "allow")
        both = ["--key", "trial", "--ciphertext", "/tmp/ct.bin", "--placement", "hardware"]
        sent = stack.kempool("encap", *both)
        assert sent["execution"]["backend"] == "simulator"

        def handshakes():
            rows = stack.get("http://server:7080/metrics").splitlines()
            rows = [it for it in rows if 'operation="encap",outcome="ok"' in it]
            return sum(float(row.split()[-1]) for row in rows)

        def nginx_has_used_the_server():
            words = "s_client -quiet -verify_return_error -verify_hostname localhost"
            words += " -connect 127.0.1.1:8443 -groups X25519MLKEM768 -CAfile"
            client = [from_conda("openssl"), *words.split(), stack.volume("admin") / "site-ca.pem"]
            page = output(*stack.enter, *client, input="GET / HTTP/1.0\r\n\r\n")
            assert page.startswith("HTTP/1.1 200")
            return handshakes() > 1

        assert handshakes() == 1
        wait_until(nginx_has_used_the_server, "a handshake through the server", pause=1)

        def scraped():
            reply = stack.get("http://prometheus:9090/api/v1/query?query=kempool_store_up")
            return [row["value"][1] for row in json.loads(reply)["data"]["result"]] == ["1"]

        wait_until(scraped, "a scrape", pause=2)
        assert "KempoolDown" in stack.get("http://prometheus:9090/api/v1/rules")

        def files():
            mine = [it for it in tmp_path.glob("volumes/*/*") if "-" not in it.parent.name]
            assert all(it.stat().st_mode & 0o077 == 0 for it in mine)
            return {f"{it.parent.name}/{it.name}": it.read_bytes() for it in mine}

        first = files()
        assert (stack.volume("grafana") / "password").stat().st_uid == 472
        output(*stack.commands["init"])
        assert files() == first
        output(*stack.commands["init"], "renew")
        kept = {name for name, data in files().items() if data == first[name]}
        assert kept == {"grafana/password", "postgres/password", "nginx/openssl.cnf"} | {
            f"server/{name}" for name in ("master.key", "store.toml", "policy.toml", "issued")
        }
        decap = [*stack.inside["kempool"], "kempool", "decap", "--key-version", "1", *both]
        wait_until(lambda: succeeds(decap), "the new certificates", pause=1)
        assert answer(*decap)["shared_secret"] == sent["shared_secret"]

        for name in stack.inside:
            assert not stack.services[name].get("read_only") or stack.written(name) == []


def test_the_charts_pods_work_together(buildah, tmp_path, pki):
    virtual = {"replicas": 1, "image": {"repository": "board"}, "secretName": "kempool-boards"}
    objects = rendered(documented_values() | {"boards": {}, "virtualBoards": virtual})
    with Host(buildah, tmp_path, ["kempool-boards.kem.svc", "kem.test"]) as host:
        pods = []
        for name, image in ("kempool-boards", "board"), ("kempool", "server"):
            url = "sqlite:/tmp/keys.db"
            container, variables, mounts = pod_files(objects, name, pki, url, tmp_path / name)
            volumes = [f"{source}:{target}" for target, source in mounts.items()]
            inside = host.container(name, image, variables, volumes)
            arguments = [word.replace("$(POD)", f"{name}-0") for word in container["args"]]
            command = [*inside, *buildah.config(image)["Entrypoint"], *arguments]
            if image == "server":
                output(*inside, "kempool", "store", "init")
            pods.append(host.start(name, command))
        pods[-1].wait_for(lambda: '"ready: ' in pods[-1].log, "the server")
        admin = {"KEMPOOL_SERVER": "kem.test:7443", "KEMPOOL_CA": "/pki/ca.pem"}
        admin |= {"KEMPOOL_CERT": "/pki/admin.pem", "KEMPOOL_CERT_KEY": "/pki/admin.key"}
        client = host.container("admin", "server", admin, [f"{pki.folder}:/pki:ro"], ["--user=0"])
        [board] = wait_for_boards(client, 1, *pods)
        assert board["name"] == "kempool-boards-0"
        assert host.written("kempool") == host.written("kempool-boards") == []
