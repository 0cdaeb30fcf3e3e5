"""The ML-KEM family through the driver, against kyber-py."""

import random

import pytest
from kyber_py.ml_kem import ML_KEM_512, ML_KEM_768, ML_KEM_1024

from accel_support import Job, answers, assert_wiped, pack, run
from kempool_accel import abi, design
from kempool_accel.virtual.build import build

CODES = abi.FAMILIES["mlkem"]
SCHEMES = {"ML-KEM-512": ML_KEM_512, "ML-KEM-768": ML_KEM_768, "ML-KEM-1024": ML_KEM_1024}


@pytest.fixture(scope="module")
def mlkem_build():
    return build(design.resolve("mlkem"))


class Case:
    """A key pair, a ciphertext for it, and wrong ciphertexts."""

    def __init__(self, name, rng):
        self.name, self.scheme = name, SCHEMES[name]
        self.seed, self.message = rng.randbytes(64), rng.randbytes(32)
        self.ek, self.dk = self.scheme.key_derive(self.seed)
        self.secret, self.c = self.scheme._encaps_internal(self.ek, self.message)
        self.wrong = [flip(self.c, 0), flip(self.c, -1), rng.randbytes(len(self.c))]

    def job(self, operation, first, second, output):
        """A job, and the output that it should give."""
        codes = CODES.operations[operation], CODES.variants[self.name]
        return Job(*codes, first, second, len(output)), output

    def decaps(self, operation):
        key = self.dk if operation == "decap" else self.seed
        ciphertexts = [self.c, *self.wrong]
        return [self.job(operation, c, key, self.scheme.decaps(self.dk, c)) for c in ciphertexts]

    def every_operation(self):
        return [
            self.job("keygen", self.seed, b"", self.ek),
            self.job("keygen_expanded", self.seed, b"", self.dk),
            self.job("encap", self.ek, self.message, self.c + self.secret),
            *self.decaps("decap"),
            *self.decaps("decap_seed"),
        ]


def flip(data, index):
    flipped = bytearray(data)
    flipped[index] ^= 1
    return bytes(flipped)


@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(n, marks=pytest.mark.full) for n in range(3, 20))]
)
def test_a_mixed_batch_under_random_stalls(plug_in, open_driver, mlkem_build, seed):
    device, rng = plug_in(mlkem_build, seed=seed, stalls=True), random.Random(seed)
    work = []
    for case in (Case(name, rng) for name in SCHEMES):
        work += [(job, abi.Status.OK, output) for job, output in case.every_operation()]
        for status, (job, _) in {
            abi.Status.INVALID_PUBLIC_KEY: case.job(
                "encap", b"\x01\x0d" + case.ek[2:], case.message, case.c + case.secret
            ),
            abi.Status.INVALID_PRIVATE_KEY: case.job(
                "decap", case.c, flip(case.dk, -40), case.secret
            ),
            abi.Status.BAD_LENGTH: case.job("decap", case.c[8:], case.dk, case.secret),
        }.items():
            work.append((job, status, None))
    rng.shuffle(work)
    found = run(open_driver(), [job for job, _, _ in work])
    for (_, status, output), answer in zip(work, found, strict=True):
        assert answer.status == status
        assert output is None or answer.output == output
    assert_wiped(device)


@pytest.mark.parametrize("operation", ["decap", "decap_seed"])
@pytest.mark.parametrize("name", SCHEMES)
def test_right_and_wrong_ciphertexts_take_the_same_cycles(
    plug_in, open_driver, mlkem_build, name, operation
):
    plug_in(mlkem_build)
    driver, case = open_driver(), Case(name, random.Random(name))
    timings, secrets = set(), []
    for job, output in case.decaps(operation):
        batch = pack([job], count_stages=True)
        result = driver.run(batch)
        (answer,) = answers(batch, result.output)
        assert (answer.status, answer.output) == (abi.Status.OK, output)
        timings.add((answer.cycles, result.device_cycles, tuple(result.stage_cycles)))
        secrets.append(answer.output)
    assert [secret == case.secret for secret in secrets] == [True, False, False, False]
    assert len(timings) == 1
