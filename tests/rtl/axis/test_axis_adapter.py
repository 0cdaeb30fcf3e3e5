"""The AXI4-Stream adapter, with the echo core behind it."""

import random
from collections import deque

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from harness import reset, run, start, until
from kempool_accel.abi import Status

COPY, SUM, HANG, REJECT, READ_LESS, READ_MORE, WRITE_LESS, WRITE_MORE, NO_STATUS = range(1, 10)


def test_adapter():
    run("echo_axis", __file__)


def header(op, in_words, out_words, variant=0):
    return op | variant << 8 | in_words << 16 | out_words << 40


def noise(count):
    return [random.getrandbits(64) for _ in range(count)]


class Host:
    """Sends packets and collects them, and checks that a stalled response holds still."""

    def __init__(self, dut, stall):
        self.dut, self.stall = dut, stall
        self.beats, self.packets = deque(), deque()
        dut.s_axis_tvalid.value = dut.m_axis_tready.value = 0

    def put(self, *words):
        self.beats.extend((word, at == len(words) - 1) for at, word in enumerate(words))

    async def take(self):
        await until(self.dut, lambda: self.packets)
        return self.packets.popleft()

    async def serve(self):
        dut, offered, stalled, packet = self.dut, False, None, []
        while True:
            await RisingEdge(dut.clk_i)
            if not dut.rst_ni.value:
                self.beats.clear()
                offered, stalled, packet = False, None, []
                dut.s_axis_tvalid.value = 0
                continue
            if offered and dut.s_axis_tready.value:
                self.beats.popleft()
                offered = False
            if not offered:
                offered = bool(self.beats) and random.random() >= self.stall
                beat = self.beats[0] if offered else (*noise(1), random.getrandbits(1))
                dut.s_axis_tdata.value, dut.s_axis_tlast.value = beat
                dut.s_axis_tvalid.value = offered

            beat = int(dut.m_axis_tdata.value), int(dut.m_axis_tlast.value)
            assert stalled is None or (dut.m_axis_tvalid.value and beat == stalled)
            stalled = beat if dut.m_axis_tvalid.value and not dut.m_axis_tready.value else None
            if dut.m_axis_tvalid.value and dut.m_axis_tready.value:
                packet.append(beat[0])
                if beat[1]:
                    self.packets.append(packet)
                    packet = []
            dut.m_axis_tready.value = random.random() >= self.stall


async def started(dut, stall):
    host = Host(dut, stall)
    await start(dut)
    cocotb.start_soon(host.serve())
    return host


def copy(host, count):
    """Queues a good job, and returns its response."""
    words = noise(count)
    host.put(header(COPY, count, count), *words)
    return [*words, Status.OK]


@cocotb.test()
@cocotb.parametrize(stall=[0.0, 0.5])
async def jobs_follow_one_another(dut, stall):
    host = await started(dut, stall)
    for expected in [copy(host, count) for count in (1, 0, 40, 2, 0, 0, 7)]:
        assert await host.take() == expected
    host.put(header(COPY, 1, 1, variant=1), 41)
    assert await host.take() == [42, Status.OK]


@cocotb.test()
async def a_word_passes_in_every_cycle(dut):
    host = await started(dut, 0.0)
    await ClockCycles(dut.clk_i, 30)
    copy(host, 200)
    assert await until(dut, lambda: host.packets) <= 200 + 12


@cocotb.test()
@cocotb.parametrize(stall=[0.0, 0.5])
async def a_failed_job_has_one_response_and_spoils_no_other(dut, stall):
    host = await started(dut, stall)
    for op, in_words, out_words, sent, status in [
        (99, 6, 2, 6, Status.UNSUPPORTED),
        (COPY, 6, 5, 6, Status.BAD_LENGTH),
        (REJECT, 6, 2, 6, Status.INVALID_PUBLIC_KEY),
        # The packet ends early, at its header, late, or late after a header that wants nothing.
        (COPY, 6, 6, 5, Status.BAD_LENGTH),
        (COPY, 6, 6, 0, Status.BAD_LENGTH),
        (COPY, 6, 6, 30, Status.BAD_LENGTH),
        (COPY, 0, 0, 1, Status.BAD_LENGTH),
        (READ_LESS, 6, 2, 6, Status.CORE_FAULT),
        (WRITE_LESS, 6, 2, 6, Status.CORE_FAULT),
        (WRITE_MORE, 6, 2, 6, Status.CORE_FAULT),
        (NO_STATUS, 6, 2, 6, Status.CORE_FAULT),
    ]:
        host.put(header(op, in_words, out_words), *noise(sent))
        expected = copy(host, 3)
        *output, last = await host.take()
        assert (op, sent, last) == (op, sent, status)
        assert len(output) <= out_words
        assert await host.take() == expected


@cocotb.test()
async def reset_ends_a_job_that_hangs(dut):
    host = await started(dut, 0.2)
    for op in HANG, READ_MORE:
        host.put(header(op, 4, 2), *noise(4))
        await ClockCycles(dut.clk_i, 150)
        assert not host.packets
        await reset(dut)
        expected = copy(host, 5)
        assert await host.take() == expected


@cocotb.test()
async def no_word_stays_in_the_ports(dut):
    host = await started(dut, 0.6)
    expected = copy(host, 30)
    assert await host.take() == expected
    await ClockCycles(dut.clk_i, 4)
    for port in dut.u_adapter.u_request, dut.u_adapter.u_response:
        assert (int(port.spare_q.value), int(port.out_data_o.value)) == (0, 0)
