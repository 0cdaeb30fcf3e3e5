import random

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge
from ports import SEGMENT_BITS, Reader, words_of

from harness import reset, run, start, until
from kempool_accel.abi import MAX_WORDS, Descriptor, Status


def test_shell_dispatch():
    run("shell_dispatch", __file__)


JOBS = 40
EMPTY = Descriptor(*[0] * 10)


def near_an_edge(low, size):
    """A segment that is most often just inside or just outside of `low` to `size`."""
    words = random.choice([0, 1, 5, 5, 5, size - low, size // 2 + 1, 2**24, 2**32 - 1])
    offsets = [low, low, size - words, size - words, low - 1, size - words + 1, 2**24 + low, -words]
    return random.choice(offsets) % 2**32, words


def judge(d, input_words, output_words, key_words):
    segments = [
        (d.in0_offset, d.in0_words, 0, input_words),
        (d.in1_offset, d.in1_words, 0, key_words if d.in1_from_key else input_words),
        (d.out_offset, d.out_words, 2 * JOBS, output_words),
    ]
    inside = all(not words or low <= at <= size - words for at, words, low, size in segments)
    good = inside and d.in0_words + d.in1_words <= MAX_WORDS
    return Status.OK if good and max(d.in1_from_key, d.sum_input) <= 1 else Status.BAD_DESCRIPTOR


def fields(job):
    """The scalar fields of a `job_t`."""
    rest, values = int(job.value) >> 3 * SEGMENT_BITS, []
    for bits in 24, 24, 1, 8, 8, 32, 24, 8:
        rest, value = divmod(rest, 2**bits)
        values.insert(0, value)
    return values


@cocotb.test()
async def judges_descriptors_as_the_manual_says(dut):
    reader, good = Reader(dut), 0
    await start(dut, run_i=0, job_ready_i=0, jobs_i=JOBS)
    sizes = [(1000, 300, 70), (MAX_WORDS,) * 3, (160, 90, 5000), (200, 100, 0)]
    for input_words, output_words, key_words in sizes * 4:
        descriptors = [
            Descriptor(
                *map(random.getrandbits, (32, 8, 8)),
                random.choice([0, 0, 0, 1, 1, 1, 1, 2, 129]),
                *near_an_edge(0, input_words),
                *near_an_edge(0, random.choice([input_words, key_words])),
                *near_an_edge(2 * JOBS, output_words),
                random.getrandbits(1),
            )
            for _ in range(JOBS - 5)
        ]
        # Each of these has one segment whose end wraps round into its buffer.
        descriptors += [
            EMPTY._replace(**{f"{name}_offset": MAX_WORDS, f"{name}_words": 2})
            for name in ("in0", "in1", "out")
        ]
        descriptors += [EMPTY, EMPTY._replace(sum_input=2 << random.randrange(7))]
        expected = [judge(d, input_words, output_words, key_words) for d in descriptors]
        table = b"".join(d.pack() for d in descriptors)
        reader.bad, expected[-2] = {4 * (JOBS - 2) + random.randrange(4)}, Status.BUS_ERROR
        reader.memory = words_of(table)
        dut.input_words_i.value, dut.output_words_i.value = input_words, output_words
        dut.key_words_i.value = key_words
        dut.run_i.value = 1
        await ClockCycles(dut.clk_i, random.randint(1, 12))
        await reset(dut)

        for index, (d, status) in enumerate(zip(descriptors, expected, strict=True)):
            await until(dut, dut.job_valid_o)
            await ClockCycles(dut.clk_i, random.randint(1, 3))
            assert not dut.done_o.value
            job = fields(dut.job_o)
            assert job[:3] == [status, 2 * index, d.tag], d
            if status == Status.OK:
                assert job[3:6] == [d.op, d.variant, d.sum_input]
                assert job[6:] == [d.in0_words + d.in1_words, d.out_words]
                in_key = [int(dut.job_o.value) >> n * SEGMENT_BITS - 1 & 1 for n in (3, 2, 1)]
                assert in_key == [0, d.in1_from_key, 0]
                good += 1
            dut.job_ready_i.value = 1
            await RisingEdge(dut.clk_i)
            dut.job_ready_i.value = 0
        await ClockCycles(dut.clk_i, 10)
        assert dut.done_o.value
        assert reader.offsets == list(range(4 * JOBS))
        dut.run_i.value = 0
        await reset(dut)
    assert good > 20
