"""Seeded mixes of calls and disasters. No key is lost while its data survives, and no decap gives
a wrong secret."""

import copy
import random
from datetime import timedelta

import pytest

import kempool
from keys_support import ALG, reason_of
from site_support import DAY, kill
from testkit.serving import wait_until

NAMES = "abc"


class Model:
    """What the store should hold: for each name its state, and the fingerprint of each version."""

    def __init__(self, site, rng):
        self.site, self.rng = site, rng
        self.keys, self.sent, self.backups, self.copies = {}, [], [], []
        #: Stops that a server may bring back after a rollback.
        self.may_be_disabled = set()
        #: Whether there has been a rollback that nothing could see.
        self.is_blind = False
        site.allow_a_wrong_clock()
        self.server = site.start()
        self.back_up()
        self.copy()

    @property
    def client(self):
        return self.server.client

    def pick(self, *states):
        names = [name for name, key in self.keys.items() if key["state"] in states]
        return self.rng.choice(names) if names else None

    def note(self, name, key):
        self.keys[name]["versions"][key.latest_version] = key.fingerprint
        self.sent.append((name, self.client.encapsulate_by_name(name)))

    def create(self):
        if (name := self.rng.choice(NAMES)) not in self.keys:
            self.keys[name] = {"state": "enabled", "versions": {}}
            self.note(name, self.client.create_key(name, ALG))

    def rotate(self):
        if name := self.pick("enabled"):
            self.note(name, self.client.rotate_key(name))

    def disable(self):
        if name := self.pick("enabled"):
            self.keys[name]["state"] = self.client.disable_key(name).state
            self.may_be_disabled.add(name)

    def enable(self):
        if name := self.pick("disabled", "destroy_scheduled"):
            self.keys[name]["state"] = self.client.enable_key(name).state

    def schedule_destruction(self):
        if name := self.pick("enabled", "disabled"):
            self.keys[name]["state"] = self.client.destroy_key(name).state
            self.may_be_disabled.add(name)

    def destroy(self):
        if name := self.pick("enabled", "disabled", "destroy_scheduled"):
            self.site.set_clock(0)
            self.client.destroy_key(name, wait=timedelta(0))
            wait_until(lambda: self.client.get_key(name).state == "destroyed", "the erasure")
            del self.keys[name]
            self.may_be_disabled.add(name)

    def jump_clock(self):
        self.site.set_clock(self.rng.choice([-400, -31, 0, 31, 400]) * DAY)

    def back_up(self):
        file = self.site.folder / f"backup-{len(self.backups)}"
        self.site.command("backup", file)
        self.backups.append((file, copy.deepcopy(self.keys)))

    def copy(self):
        self.copies.append((self.site.database.copy(), copy.deepcopy(self.keys)))

    def crash(self):
        kill(self.server)
        self.server = self.site.start()

    def lose_folder(self):
        kill(self.server)
        self.site.lose_folder()
        self.server = self.site.start()

    def restore(self):
        file, keys = self.rng.choice(self.backups)
        kill(self.server)
        self.site.database.lose()
        if self.rng.random() < 0.5:
            self.site.lose_folder()
        self.site.command("restore", file)
        self.server = self.site.start()
        self.go_on_from(keys)

    def roll_back(self):
        (stale, keys), fate = self.rng.choice(self.copies), self.rng.random()
        if fate < 0.5:
            kill(self.server)
        if fate < 0.1:
            self.site.lose_folder()
            self.is_blind = True
        self.site.database.go_back(stale)
        if fate < 0.5:
            self.server = self.site.start()
        if reason_of(self.client.list_keys) == "STORE_ROLLED_BACK":
            self.check_secrets()
            self.site.command("recover")
        self.go_on_from(keys)

    def go_on_from(self, keys):
        """The operator settles which keys are enabled."""
        self.keys = copy.deepcopy(keys)
        wait_until(lambda: self.server.metric("kempool_store_up"), "the store")
        for name in self.may_be_disabled:
            key = self.keys.get(name)
            if key and key["state"] == "enabled":
                self.client.enable_key(name)
        # An erasure is a turn of the server's upkeep, by when it has stored what it had to.
        self.site.set_clock(0)
        self.client.create_key(turn := f"turn/{self.rng.random()}", ALG)
        self.client.destroy_key(turn, wait=timedelta(0))
        wait_until(lambda: self.client.get_key(turn).state == "destroyed", "the erasure")
        for name, key in self.keys.items():
            if key["state"] == "enabled":
                self.client.enable_key(name)

    def outcomes(self, with_fingerprint):
        calls = [
            kempool.DecapsulateByName(
                name,
                it.key_version,
                it.ciphertext,
                key_fingerprint=it.key_fingerprint if with_fingerprint else None,
            )
            for name, it in self.sent
        ]
        results = self.client.batch(calls) if calls else []
        return [getattr(result, "shared_secret", None) for result in results]

    def check_secrets(self):
        for with_fingerprint in {True, self.is_blind}:
            for (_, it), secret in zip(self.sent, self.outcomes(with_fingerprint), strict=True):
                assert secret in (None, it.shared_secret)

    def check(self):
        self.check_secrets()
        for (name, it), secret in zip(self.sent, self.outcomes(True), strict=True):
            key = self.keys.get(name, {"state": "destroyed", "versions": {}})
            is_there = key["versions"].get(it.key_version) == it.key_fingerprint
            assert (secret is not None) == (is_there and key["state"] == "enabled")
        for name, key in self.keys.items():
            assert self.client.get_key(name).state == key["state"]


STEPS = {
    Model.create: 5,
    Model.rotate: 6,
    Model.disable: 2,
    Model.enable: 3,
    Model.schedule_destruction: 2,
    Model.destroy: 1,
    Model.jump_clock: 3,
    Model.back_up: 1,
    Model.copy: 2,
    Model.crash: 1,
    Model.lose_folder: 1,
    Model.restore: 2,
    Model.roll_back: 3,
}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 9))]
)
def test_whatever_happens_no_key_is_lost_and_no_secret_is_wrong(site, seed):
    rng = random.Random(seed)
    model = Model(site, rng)
    steps = [step for step, count in STEPS.items() for _ in range(2 * count)]
    for step in rng.sample(steps, len(steps)):
        print(step.__name__)
        step(model)
        model.check()
    while model.pick("disabled", "destroy_scheduled"):
        model.enable()
    model.check()
    site.command("check")
    assert len(model.sent) > 3
