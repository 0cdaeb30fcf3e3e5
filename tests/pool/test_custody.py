"""Keys that boards hold, from stock clients, through failures and a rotation of the ring."""

import base64
import contextlib
import shutil
import threading
import time

import pytest
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric import mlkem, x25519

import kempool
from custody_rig import (
    VARIANTS,
    WRAPPED_BYTES,
    add_key,
    await_ring,
    boards_with,
    keys_in,
    private_column,
    secret_parts,
    sent_by_cryptography,
    unwrap,
)
from pool_rig import CHECKS_OFF, MLKEM
from testkit import keys, memory
from testkit.manual import blocks, paste
from testkit.programs import from_conda
from testkit.serving import BIN, Server, run, wait_until

GUIDE = "docs/guides/custody.md"


@pytest.fixture
def ring(tmp_path):
    return add_key(tmp_path / "custody.key")


def assert_open(client, name, sent, version=1):
    """Gives the names of the boards that answered."""
    results = client.batch(kempool.DecapsulateByName(name, version, it) for _, it in sent)
    assert [getattr(it, "shared_secret", it) for it in results] == [it for it, _ in sent]
    return {result.execution.board for result in results}


@pytest.mark.parametrize("algorithm", VARIANTS)
def test_a_board_makes_the_key_and_decapsulates_as_the_reference_does(server, board, algorithm):
    client, name, data = server.client, f"held/{algorithm}", server.folder / "data"
    assert client.create_key(name, algorithm, hardware="only").hardware == "only"
    seed = unwrap(data / "custody.key", private_column(data, name), algorithm)
    public_key, expanded = keys.REFERENCE[algorithm].key_derive(seed)
    assert client.get_public_key(name).public_key == public_key
    _, valid = keys.REFERENCE[algorithm].encaps(public_key)
    ciphertexts = valid, keys.flipped(valid, 5)
    sent = [(keys.REFERENCE[algorithm].decaps(expanded, it), it) for it in ciphertexts]
    checked = client.boards()[0].checked
    assert assert_open(client, name, sent) == {board.name}
    assert client.boards()[0].checked == checked


@pytest.mark.parametrize("checks", [{}, CHECKS_OFF], ids=["two runs", "one run"])
def test_a_stored_keys_decapsulation_pays_for_no_key_generation(tmp_path, ring, checks):
    with boards_with(tmp_path, [ring], **checks) as (front, _):
        for name in ("only", "require"):
            front.client.create_key(name, MLKEM, hardware=name)
            stored = private_column(tmp_path / "data", name)
            seed = unwrap(ring, stored, MLKEM) if name == "only" else stored
            [(_, sent)] = sent_by_cryptography(front.client, name)
            by_seed, expanded = (
                front.client.decapsulate(MLKEM, key, sent, placement="hardware").execution.cycles
                for key in (seed, keys.REFERENCE[MLKEM].key_derive(seed)[1])
            )
            cycles = front.client.decapsulate_by_name(name, 1, sent).execution.cycles
            print(f"{name}: {cycles} cycles; expanded {expanded}; from the seed {by_seed}")
            assert cycles <= expanded < by_seed - 800


def test_one_batch_mixes_many_held_keys_with_other_work(server, board):
    client, names = server.client, [f"many/{number}" for number in range(70)]
    calls, secrets = [], []
    for number, name in enumerate(names):
        client.create_key(name, MLKEM, hardware="only" if number % 20 else "require")
        [(secret, ciphertext)] = sent_by_cryptography(client, name)
        calls.append(kempool.DecapsulateByName(name, 1, ciphertext))
        secrets.append(secret)
    for _ in range(2):  # The second time every key is in the server's cache.
        assert [result.shared_secret for result in client.batch(calls)] == secrets
    assert client.boards()[0].faults == 0


def test_x_wing_needs_both_the_board_and_the_server(server, board):
    client, data = server.client, server.folder / "data"
    client.create_key("hybrid", "X-Wing", hardware="only")
    stored, public_key = private_column(data, "hybrid"), client.get_public_key("hybrid").public_key
    seed = unwrap(data / "custody.key", stored[:WRAPPED_BYTES], MLKEM)
    halves = (
        mlkem.MLKEM768PrivateKey.from_seed_bytes(seed).public_key(),
        x25519.X25519PrivateKey.from_private_bytes(stored[WRAPPED_BYTES:]).public_key(),
    )
    assert b"".join(half.public_bytes_raw() for half in halves) == public_key
    suite = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
    whole = suite.encrypt(b"hello", hpke.MLKEM768X25519PublicKey(*halves))
    assert (
        client.hpke_open("hybrid", whole[:1120], whole[1120:], kdf=1, aead=2).plaintext == b"hello"
    )
    envelope = client.encrypt("hybrid", b"ours").ciphertext
    assert client.rotate_key("hybrid").latest_version == 2
    moved = client.rewrap("hybrid", envelope).ciphertext
    assert {client.decrypt("hybrid", it).plaintext for it in (envelope, moved)} == {b"ours"}


def test_the_guides_trial_runs_with_age(server, board, here):
    said = paste(blocks(GUIDE)[0], server, programs=[from_conda("age")])
    assert "hardware: only" in said
    assert said.endswith("\na secret\n")


def test_what_such_a_key_cannot_do_is_refused_by_name(server, board):
    client, seed = server.client, keys.exchange().seed
    client.create_key("strict", MLKEM, hardware="only")
    client.create_key("usual", MLKEM)
    sent = client.encapsulate_by_name("strict")
    for call, cause in [
        (lambda: client.create_key("a", MLKEM, hardware="only", exportable=True), "exported"),
        (lambda: client.create_key("a", "mceliece348864", hardware="only"), "only ML-KEM"),
        (lambda: client.import_key("a", MLKEM, private_key=seed, hardware="only"), "imported"),
        (lambda: client.import_key("strict", private_key=seed, new_version=True), "imported"),
        (lambda: client.export_key("strict"), "not made exportable"),
        (lambda: client.rewrap_key("usual"), "do not hold"),
        (
            lambda: client.decapsulate_by_name("strict", 1, sent.ciphertext, placement="software"),
            "never runs in software",
        ),
    ]:
        with pytest.raises(kempool.KempoolError, match=cause):
            call()


@memory.needs_root
def test_no_search_of_the_server_finds_a_held_key_and_each_finds_another(tmp_path, ring):
    data, audit, backup = tmp_path / "data", tmp_path / "audit", tmp_path / "backup"
    settings = {"KEMPOOL_LOG_LEVEL": "debug", "KEMPOOL_AUDIT_LOG": audit}
    with boards_with(tmp_path, [ring], "--log-level=debug", **settings) as (front, [board]):
        board.cable.recorded = traffic = {}
        for name in ("only", "require"):
            front.client.create_key(name, MLKEM, hardware=name)
            assert_open(front.client, name, sent_by_cryptography(front.client, name, 3))
        run("store", "backup", backup, "--dev", "--data-dir", data)
        restored = tmp_path / "restored"
        restored.mkdir()
        shutil.copy(data / "master.key", restored)
        run("store", "restore", backup, "--dev", "--data-dir", restored)
        # The cache drops a key when it sees that key's creation in the store, within a second.
        time.sleep(2)
        for name in ("only", "require"):
            assert_open(front.client, name, sent_by_cryptography(front.client, name))
        places = {
            "memory": list(memory.writable(front.process.pid)),
            "traffic": list(traffic.values()),
            "unsealed database": [private_column(data, name) for name in ("only", "require")],
            "unsealed backup": [private_column(restored, name) for name in ("only", "require")],
            "files": [path.read_bytes() for path in [backup, *data.glob("keys.db*")]],
            "logs": [front.log.encode(), audit.read_bytes(), board.switch("log").read_bytes()],
        }

    def found_in(secrets):
        pieces = [it[start : start + 24] for it in secrets for start in (0, len(it) - 24)]
        forms = [form for it in pieces for form in (it, it.hex().encode(), base64.b64encode(it))]
        return {
            place for place, parts in places.items() if any(f in p for p in parts for f in forms)
        }

    held = unwrap(ring, private_column(data, "only"), MLKEM)
    assert found_in([*secret_parts(held, MLKEM), *keys_in(ring).values()]) == set()
    ordinary = secret_parts(private_column(data, "require"), MLKEM)
    assert found_in(ordinary) == {"memory", "traffic", "unsealed database", "unsealed backup"}


def test_a_board_wipes_a_key_when_it_is_disabled_evicted_or_reloaded(tmp_path, ring):
    with boards_with(tmp_path, [ring], "--expanded-keys=1") as (front, [board]):
        client, seeds = front.client, {}
        for name in "ab":
            client.create_key(name, MLKEM, hardware="only")
            seeds[name] = unwrap(ring, private_column(tmp_path / "data", name), MLKEM)

        def is_on_board(name):
            pieces = [part[:16] for part in secret_parts(seeds[name], MLKEM)] + [seeds[name][32:48]]
            return any(it in part for part in memory.writable(board.process.pid) for it in pieces)

        def use(name):
            assert_open(client, name, sent_by_cryptography(client, name))
            return is_on_board(name)

        for cause, act in [
            ("eviction", lambda: use("b")),
            ("a new ring", lambda: add_key(ring)),
            ("a drain", lambda: (client.drain_board("b0"), client.resume_board("b0"))),
            ("a load", lambda: client.pin_board("b0", "newhope")),
            ("disabling", lambda: client.disable_key("a")),
        ]:
            client.pin_board("b0", "mlkem")
            front.all_ready(family="mlkem")
            # News of a key's creation may empty its slot in the server's cache once.
            wait_until(lambda: use("a"), "the key to stay expanded")
            act()
            front.all_ready(family="newhope" if cause == "a load" else "mlkem")
            wait_until(lambda: not is_on_board("a"), f"a wipe after {cause}", seconds=30)


@contextlib.contextmanager
def steady_load(client, name, sent):
    """Decapsulates without a pause. Gives a function that waits for an answer from a board."""
    answered, failures, stop = [], [], threading.Event()

    def load():
        try:
            while not stop.is_set():
                answered.extend(assert_open(client, name, sent))
        except BaseException as failure:
            failures.append(failure)

    def await_answer_from(board):
        answered.clear()
        wait_until(lambda: failures or board.name in answered, f"an answer from {board.name}")
        assert not failures

    thread = threading.Thread(target=load)
    thread.start()
    try:
        yield await_answer_from
    finally:
        stop.set()
        thread.join()
    assert not failures


def test_ciphertexts_open_while_a_board_is_replaced_and_the_ring_is_rotated(tmp_path, ring):
    copy = shutil.copy(ring, tmp_path / "copy.key")
    with boards_with(tmp_path, [ring, copy]) as (front, (first, second)):
        client = front.client
        client.create_key("k", MLKEM, hardware="only")
        sent = sent_by_cryptography(client, "k", 24)
        client.rotate_key("k")
        later = sent_by_cryptography(client, "k")
        client.rotate_key("k")
        client.disable_key("k", 2)
        with steady_load(client, "k", sent) as await_answer_from:
            await_answer_from(first)
            first.kill()
            await_answer_from(second)
            first.restart()
            await_answer_from(first)

            await_ring(front, first, add_key(ring))
            refusal = front.run("custody", "rewrap", status=1).stderr
            assert "key k has not been moved" in refusal
            assert "do not share one custody ring" in refusal
            shutil.copy(ring, copy)
            await_ring(front, second, copy)
            newest = list(keys_in(ring))[-1].hex()
            said = front.run("custody", "rewrap").stdout
            assert said.startswith(f"3 version(s) moved\ncustody key {newest} wraps all 1 held")
            assert client.rewrap_key("k").rewrapped == 0

            for board, path in (first, ring), (second, copy):
                path.write_text(path.read_text().split("\n", 1)[1])
                await_ring(front, board, path)
                await_answer_from(board)
        client.enable_key("k", 2)
        assert_open(client, "k", later, version=2)


def test_a_board_with_another_ring_gets_no_such_work_and_the_list_says_why(tmp_path, ring):
    other = add_key(tmp_path / "other.key")
    with boards_with(tmp_path, [other, None, ring]) as (front, (stranger, bare, holder)):
        client = front.client
        with pytest.raises(kempool.BoardUnavailableError, match="do not share one custody ring"):
            client.create_key("k", MLKEM, hardware="only")
        client.drain_board(stranger.name)
        client.create_key("k", MLKEM, hardware="only")
        client.resume_board(stranger.name)
        front.all_ready()

        sent = sent_by_cryptography(client, "k", 300)
        assert assert_open(client, "k", sent) == {holder.name}
        [needed] = (key_id.hex() for key_id in keys_in(ring))
        assert f"custody ring lacks key {needed}, which b2 has" in front.view(stranger).reason
        assert "it has no custody ring" in front.view(bare).reason
        assert "lacks key" in " ".join(front.run("board", "list", "--json").stdout.split())

        holder.kill()
        front.reach(holder, state="down")
        it = keys.exchange()
        raw = kempool.Decapsulate(MLKEM, it.seed, it.ciphertext, placement="hardware")
        held, other_work = client.batch([kempool.DecapsulateByName("k", 1, sent[0][1]), raw])
        assert (held.reason, other_work.shared_secret) == ("BOARD_UNAVAILABLE", it.secret)
        assert needed in str(held)


def test_without_a_board_or_a_ring_calls_fail_plainly(tmp_path, ring):
    with boards_with(tmp_path, [ring]) as (front, _):
        front.client.create_key("k", MLKEM, hardware="only")
    with Server(tmp_path, "--dev", "--virtual-boards", 0) as alone:
        sent = alone.client.encapsulate_by_name("k")
        with pytest.raises(kempool.KempoolError, match="no board serves"):
            alone.client.decapsulate_by_name("k", 1, sent.ciphertext)
        with pytest.raises(kempool.KempoolError, match="no board has a custody ring"):
            alone.client.rotate_key("k")
    master = tmp_path / "data/master.key"
    with (
        boards_with(tmp_path, [master]) as (front, _),
        pytest.raises(kempool.KempoolError, match="also a master key of this server"),
    ):
        front.client.rotate_key("k")


def test_a_single_core_is_not_trusted_with_a_held_key(tmp_path, ring):
    allowed = {"KEMPOOL_POOL_RECOMPUTE_REQUIRED_KEYS": "true"}
    with boards_with(tmp_path, [ring], "--preset=area", **allowed) as (front, _):
        with pytest.raises(kempool.NoBoardError, match="no second core"):
            front.client.create_key("k", MLKEM, hardware="only")
        assert front.client.list_keys().rows == []


def test_no_flipped_bit_gives_a_wrong_secret_or_stores_a_wrong_key(tmp_path, ring):
    with boards_with(tmp_path, [ring], "--quarantine=3600") as (front, [board]):
        client = front.client
        client.create_key("k", MLKEM, hardware="only")
        [(secret, ciphertext)] = sent_by_cryptography(client, "k")
        for switch in "flip-input", "flip-once":
            board.switch(switch).touch()
            [result] = client.batch([kempool.DecapsulateByName("k", 1, ciphertext)])
            assert getattr(result, "shared_secret", None) == secret or "wrong answer" in str(result)
            assert not board.switch(switch).exists()
            front.reach(board, faults=1 + (switch == "flip-once"))
            client.resume_board(board.name)
            front.all_ready()
        board.switch("flip").touch()
        with pytest.raises(kempool.KempoolError):
            client.create_key("wrong", MLKEM, hardware="only")
        assert [key.name for key in client.list_keys().rows] == ["k"]


def test_a_pair_that_fails_its_test_is_not_stored(tmp_path, ring):
    with boards_with(tmp_path, [ring], **CHECKS_OFF) as (front, [board]):
        board.switch("flip-once").touch()
        with pytest.raises(kempool.KempoolError, match="failed its test"):
            front.client.create_key("wrong", MLKEM, hardware="only")
        assert front.client.list_keys().rows == []


def test_a_slip_neither_makes_a_ring_nor_replaces_one(tmp_path, ring):
    before = ring.read_bytes()
    assert "exists" in run("custody", "init", ring, status=2).stderr
    assert "no ring" in run("custody", "add-key", tmp_path / "elsewhere", status=2).stderr
    assert (ring.read_bytes(), list(tmp_path.iterdir())) == (before, [ring])
    assert ring.stat().st_mode & 0o777 == 0o600


def test_an_agent_names_what_is_wrong_with_its_ring(tmp_path, ring):
    secret = ring.read_text().split()[0]
    (tmp_path / "short").write_text(secret[:-8])
    for path, cause in [
        (tmp_path / "absent", "No such file"),
        (tmp_path / "short", "line 1 is not a custody key"),
        (secret, "got a key"),
    ]:
        flags = "--virtual", "--listen", "127.0.0.1:0", f"--custody-key={path}"
        said = run(*flags, program=BIN / "kempool-agent", status=2).stderr
        assert cause in said
        assert secret[:20] not in said
