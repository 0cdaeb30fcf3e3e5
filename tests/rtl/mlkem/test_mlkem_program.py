"""Job control, the sequencer and the mover: the parts that run the core's program."""

import random

import cocotb
import mlkem_model as model
import pytest
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge

from harness import Sink, Source, reset, run, start, until
from harness.wiping import wipe

INPUT, STORE, DIGEST, ENCODER, SUFFIX = range(1, 6)
SHA3_256, SHA3_512, SHAKE128, SHAKE256 = range(4)
# `move_t`, from its top bit down.
MOVE = {"source": 3, "store": 1, "decode": 1, "emit": 1, "close": 1, "compare": 1, "verify": 1}
MOVE |= {"choose": 1, "address": 8, "poly": 2, "hash": 1, "function": 3, "suffix": 16}
MOVE |= {"suffix_bytes": 2, "words": 8, "sink": 2, "entry": 4}


@pytest.mark.parametrize("module", ["control", "sequencer", "mover"])
def test_part(module):
    run(f"mlkem_{module}", __file__, only=f"[.]{module}")


def move(**fields):
    number = 0
    for name, bits in MOVE.items():
        number = number << bits | fields.pop(name, 0)
    assert not fields
    return number


def parse(number):
    fields = {}
    for name, bits in reversed(MOVE.items()):
        number, fields[name] = divmod(number, 1 << bits)
    return fields


def lengths(op, rank):
    return [len(part) // 8 for part in model.job(op, rank)]


@cocotb.test()
async def control_checks_runs_and_wipes(dut):
    jobs = Source(dut, "job", 0.5, ("op", "variant", "in_words", "out_words"))
    await start(dut, finished_i=0, key_unreduced_i=0, wrong_hash_i=0, fault_i=0)
    for op in model.OPS:
        rank = random.choice([*model.SETS])
        jobs.put([(op, rank, *lengths(op, rank))])
        await until(dut, dut.start_o)
        await reset(dut)

        wiped = []
        jobs.put([(op, rank, *lengths(op, rank))])
        while not dut.start_o.value or not wiped:
            await RisingEdge(dut.clk_i)
            assert not (dut.wipe_o.value and dut.job_ready_o.value)
            wiped += [dut.wipe_addr_o.value] if dut.wipe_o.value else []
        assert wiped == [*range(256)]
        assert (dut.op_o.value, dut.rank_o.value) == (op, rank)

        dut.key_unreduced_i.value, dut.wrong_hash_i.value = 1, op == model.DECAP
        await ClockCycles(dut.clk_i, random.randrange(3, 30))
        status = {model.ENCAP: model.INVALID_PUBLIC_KEY, model.DECAP: model.INVALID_PRIVATE_KEY}
        assert dut.refuse_o.value == (op in status)
        dut.finished_i.value = 1
        assert await until(dut, dut.done_o) == 2
        assert dut.status_o.value == status.get(op, model.OK)
        dut.finished_i.value = dut.wrong_hash_i.value = 0
        await RisingEdge(dut.clk_i)
        assert (dut.done_o.value, dut.wipe_o.value) == (0, 1)


def hashes(op, rank):
    """The standard's hash calls: function, words in, the bytes after them, and words out."""
    kem, ks, calls = model.SETS[rank], range(rank), []
    generates = op not in (model.ENCAP, model.DECAP)

    def noise(nonces, eta):
        return [(SHAKE256, 4, bytes([nonce]), 8 * eta) for nonce in nonces]

    if generates:
        calls += [(SHA3_512, 4, bytes([rank]), 8), *noise(range(2 * rank), kem.eta_1)]
        calls += [(SHAKE128, 4, bytes([j, i]), 63) for i in ks for j in ks]
    if op != model.KEYGEN:
        calls += [(SHA3_256, 48 * rank + 4, b"", 4)]
    if op >= model.ENCAP:
        calls += [(SHA3_512, 8, b"", 8), *noise(ks, kem.eta_1)]
        calls += noise([2 * rank, *range(rank, 2 * rank)], kem.eta_2)
    if not generates:
        calls += [(SHAKE128, 4, bytes([i, j]), 63) for i in ks for j in ks]
    if op >= model.DECAP:
        calls += [(SHAKE256, 4 + 4 * (kem.du * rank + kem.dv), b"", 4)]
    return calls


async def ask_for_matrix(dut, rank):
    for entry in (4 * row + column for row in range(rank) for column in range(rank)):
        await ClockCycles(dut.clk_i, random.randrange(1, 9))
        dut.request_valid_i.value, dut.request_entry_i.value = 1, entry
        await until(dut, dut.request_taken_o)
        dut.request_valid_i.value = 0
    await ClockCycles(dut.clk_i, 9)
    dut.matrix_complete_i.value = 1


@cocotb.test()
@cocotb.parametrize(op=model.OPS)
async def sequencer_hashes_as_the_standard_does(dut, op):
    # A waiting move shows whichever entry the matrix asks for at the time.
    rank, sink = 2 + op % 3, Sink(dut, "move", 0.3, stable=False)
    await start(dut, op_i=op, rank_i=rank, transpose_i=op in (model.ENCAP, model.DECAP), start_i=0)
    dut.request_valid_i.value = dut.request_long_i.value = dut.matrix_complete_i.value = 0
    for cycles in (40, 1):
        await reset(dut)
        dut.start_i.value = 1
        await RisingEdge(dut.clk_i)
        dut.start_i.value = 0
        await ClockCycles(dut.clk_i, cycles)
    cocotb.start_soon(ask_for_matrix(dut, rank))
    await until(dut, dut.stopped_o)

    moves, calls, words = [parse(number) for number in sink.words], [], 0
    for each in moves:
        if each["source"] == SUFFIX:
            suffix = each["suffix"].to_bytes(each["suffix_bytes"], "little")
            calls.append((each["function"], words, suffix, each["words"]))
        words = 0 if each["source"] == SUFFIX else words + each["hash"]
    assert calls == hashes(op, rank)
    counts = [sum(m["source"] == INPUT for m in moves), sum(m["emit"] for m in moves)]
    assert counts == lengths(op, rank)


async def watch(dut, user, words):
    """The sponge or the decoder: ready at random, and then until it gets a word."""
    valid, ready = dut[f"{user}_valid_o"], dut[f"{user}_ready_i"]
    while True:
        ready.value = 0
        await ClockCycles(dut.clk_i, random.randrange(1, 3))
        ready.value = 1
        await until(dut, valid, 100_000)
        words.append(int(dut.word_o.value))


def step(source, address=0, words=4, **uses):
    return [move(source=source, address=address + n, **uses) for n in range(words)]


@cocotb.test()
@cocotb.parametrize(stall=[0.0, 0.5], wrong=[None, 0, 95])
async def mover_copies_compares_and_chooses(dut, stall, wrong):
    moves, output, hashed, decoded = Source(dut, "move", stall), Sink(dut, "out", stall), [], []
    given, digest, encoded = (Source(dut, name, stall) for name in ("in", "digest", "encoded"))
    await start(dut, wipe_i=1, refuse_i=0, job_i=0, job_rank_i=2)
    await wipe(dut, 256, dut.wipe_addr_i)
    # A key is chosen only once a whole ciphertext has been compared: 96 words for ML-KEM-512.
    text, key, other = ([random.getrandbits(64) for _ in range(count)] for count in (96, 4, 4))

    # A job that is cut short, having found a difference.
    given.put(text[:4] + key)
    await moves.send(step(INPUT, 8, store=1) + step(INPUT, 8, compare=1, verify=1))
    await until(dut, dut.idle_o)
    await FallingEdge(dut.clk_i)
    assert dut.wrong_hash_o.value
    await wipe(dut, 256, dut.wipe_addr_i)
    assert not any(word.value for word in dut.u_store.mem_q)

    dut.job_i.value = 1
    await RisingEdge(dut.clk_i)
    dut.job_i.value = 0
    cocotb.start_soon(watch(dut, "hash", hashed))
    cocotb.start_soon(watch(dut, "decode", decoded))
    given.put(text + key)
    digest.put(key + other)
    encoded.put(word ^ (n == wrong) << 63 for n, word in enumerate(text))
    moves.put(step(INPUT, 8, 96, store=1, hash=1, decode=1))
    moves.put([move(source=SUFFIX, hash=1, suffix=0x0102)])
    moves.put(step(DIGEST, 240, store=1) + step(INPUT, 240, verify=1))
    moves.put(step(STORE, 8, 96, emit=1, hash=1))
    moves.put(step(ENCODER, 8, 96, compare=1) + step(DIGEST, 240, choose=1, emit=1))
    assert await output.take(100) == text + (key if wrong is None else other)
    assert (hashed, decoded) == ([*text, 0x0102, *text], text)
    assert (dut.wrong_hash_o.value, dut.fault_o.value) == (0, 0)

    dut.refuse_i.value = 1
    moves.put(step(STORE, 240, emit=1))
    assert await output.take(4) == [0] * 4
