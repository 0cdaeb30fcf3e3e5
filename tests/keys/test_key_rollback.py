"""A version's number never comes to mean another key."""

import pytest

from keys_support import ALG, becomes, opens, raw_keys_work, refused
from site_support import kill
from testkit.serving import ANY_PORTS, run, wait_until

BACK = "STORE_ROLLED_BACK"


def new_versions(client):
    """A rotation of "k", and a key that no backup has. Returns a ciphertext for each."""
    client.rotate_key("k")
    client.create_key("later", ALG)
    return {name: client.encapsulate_by_name(name) for name in ("k", "later")}


def assert_lost(client, sent):
    for name, it in sent.items():
        with refused("KEY_NOT_FOUND" if name == "k" else "KEY_DESTROYED"):
            opens(client, name, it)


def test_no_restore_gives_a_number_twice_though_nothing_else_survives(site):
    server = site.start()
    server.client.create_key("k", ALG)
    first = server.client.encapsulate_by_name("k")
    site.command("backup", site.folder / "backup")
    lives = [new_versions(server.client)]
    for _ in range(2):
        kill(server)
        site.database.lose()
        site.lose_folder()
        site.command("restore", site.folder / "backup")
        server = site.start()
        (site.folder / "ciphertext").write_bytes(lives[0]["k"].ciphertext)
        guess = ["decap", "--key", "k", "--ciphertext", site.folder / "ciphertext"]
        done = run(*guess, env={"KEMPOOL_SERVER": f"unix:{server.folder}/grpc"}, status=2)
        assert "--key-version" in done.stderr
        lives.append(new_versions(server.client))
        assert opens(server.client, "k", first)
        assert all(opens(server.client, *pair) for pair in lives[-1].items())
    for name in "k", "later":
        assert len({life[name].key_version for life in lives}) == 3
    assert_lost(server.client, lives[0])
    site.command("check")


def test_a_running_server_goes_on_after_a_restore(site):
    server = site.start()
    server.client.create_key("k", ALG)
    site.command("backup", site.folder / "backup")
    sent = new_versions(server.client)
    site.database.lose()
    wait_until(lambda: not server.metric("kempool_store_up"), "the loss")
    site.command("restore", site.folder / "backup", host="elsewhere")
    wait_until(lambda: server.metric("kempool_store_up"), "the store")
    new_versions(server.client)
    assert_lost(server.client, sent)


def test_only_init_makes_a_store(site):
    server = site.start()
    server.client.create_key("k", ALG)
    sent = server.client.encapsulate_by_name("k")
    assert "already" in site.command("init", status=2).stderr
    assert "1 keys" in site.command("init", "--if-missing").stderr
    kill(server)
    site.database.lose()
    (site.folder / "bad").write_bytes(b"kempool backup\n")
    site.command("restore", site.folder / "bad", status=1)
    for _ in range(2):
        serve = ["serve", *ANY_PORTS, "--data-dir", server.folder / "data"]
        assert "kempool store init" in run(*serve, env=site.variables, status=2).stderr

    # The data folder knows of the lost store, so the new one has other numbers.
    site.command("init")
    client = site.start().client
    assert client.create_key("k", ALG).latest_version > sent.key_version


def test_a_store_made_elsewhere_does_not_take_the_place_of_a_lost_one(site):
    server = site.start()
    server.client.create_key("k", ALG)
    kill(server)
    site.database.lose()
    site.command("init", host="elsewhere")
    client = site.start().client
    with refused(BACK, "another key store"):
        client.create_key("k", ALG)
    with refused(BACK):
        site.start("fresh").client.create_key("k", ALG)
    site.command("recover")
    becomes(None, client.list_keys)
    assert client.create_key("k", ALG).latest_version > 1


def test_a_rollback_stops_every_server_until_it_is_recovered(site):
    server = site.start()
    client = server.client
    for name in "k", "stolen", "paused":
        client.create_key(name, ALG)
    old, stale = client.encapsulate_by_name("k"), site.database.copy()
    sent = new_versions(client)
    client.disable_key("stolen")
    client.disable_key("paused")
    client.enable_key("paused")
    newest = site.database.copy()
    site.command("backup", site.folder / "backup")

    site.database.go_back(stale)
    with refused(BACK, "kempool store recover"):
        client.rotate_key("k")
    becomes(BACK, lambda: opens(client, "k", sent["k"]))
    assert raw_keys_work(client)
    wait_until(lambda: not server.metric("kempool_store_up"), "the metric")
    assert server.get("/readyz")[0] == 200
    origin = "SELECT origin FROM kempool_store"
    wait_until(lambda: site.database.values(origin) == ["rolled_back"], "the mark")
    with refused(BACK):
        site.start("fresh").client.encapsulate_by_name("stolen")
    for words in ["check"], ["backup", site.folder / "backup", "--force"]:
        assert "back in time" in site.command(*words, host="elsewhere", status=1).stderr

    # Others may have given out numbers meanwhile, so not even the newest copy ends it.
    kill(server)
    site.database.go_back(newest)
    server = site.start()
    with refused(BACK):
        server.client.encapsulate_by_name("k")

    kill(server)
    site.database.go_back(stale)
    client = site.start().client
    site.command("recover", host="elsewhere")
    becomes(None, lambda: opens(client, "k", old))
    with refused("KEY_DISABLED"):
        client.encapsulate_by_name("stolen")
    wait_until(lambda: client.get_key("stolen").state == "disabled", "the lost order")
    client.encapsulate_by_name("paused")
    new_versions(client)
    assert_lost(client, sent)


@pytest.mark.parametrize("maker", ["a", "b"])
def test_a_stale_copy_is_known_however_far_it_has_come_since(site, maker):
    """Server a was killed before the rollback. It made the lost version, or only used it."""
    servers = {host: site.start(host) for host in {"a", maker}}
    servers["a"].client.create_key("k", ALG)
    stale = site.database.copy()
    servers[maker].client.rotate_key("k")
    sent = servers["a"].client.encapsulate_by_name("k")
    for server in servers.values():
        kill(server)
    site.database.go_back(stale)

    # Nothing that this server has could tell it, which is what fingerprints are for.
    fresh = site.start("fresh").client
    assert [fresh.rotate_key("k").latest_version for _ in range(3)] == [2, 3, 4]
    with refused("FINGERPRINT_MISMATCH"):
        fresh.decapsulate_by_name("k", 2, sent.ciphertext, key_fingerprint=sent.key_fingerprint)

    with refused(BACK):
        opens(site.start().client, "k", sent)
    becomes(BACK, lambda: opens(fresh, "k", sent))


def test_a_key_stays_disabled_though_its_server_never_saw_the_rollback(site):
    server = site.start()
    server.client.create_key("k", ALG)
    stale = site.database.copy()
    server.client.disable_key("k")
    kill(server)
    site.database.go_back(stale)
    site.command("recover")
    with refused("KEY_DISABLED"):
        site.start().client.encapsulate_by_name("k")


def test_no_backup_replaces_one_that_holds_more(site):
    server, backup = site.start(), site.folder / "backup"
    stale = site.database.copy()
    server.client.create_key("k", ALG)
    kill(server)
    for _ in range(2):
        site.command("backup", backup, "--force")
    good = backup.read_bytes()

    def refusal():
        return site.command("backup", backup, "--force", host="elsewhere", status=2).stderr

    site.database.go_back(stale)
    assert "is newer" in refusal()
    site.database.lose()
    site.command("init", host="elsewhere")
    assert "another store" in refusal()
    assert backup.read_bytes() == good
