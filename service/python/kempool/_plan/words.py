"""A projection as tables, sentences and JSON."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from kempool._board import figures, table
from kempool._plan.batch import BATCHES_IN_FLIGHT
from kempool._plan.board import PAYLOAD_SHARE, Board
from kempool._plan.processor import INWARDS, OUTWARDS, Figure
from kempool._plan.projection import Demand, Group, Projection
from kempool._plan.work import BATCH_JOBS, MEAN_FAILURES, Work
from kempool._web.text import latency, number, percent, rate

Table = tuple[list[str], list[list[str]]]

PARTS = {
    "core": "core",
    "dma": "DMA",
    "link": "link",
    "agent": "processor",
    "round_trip": "round trip",
}
_KEYS = {
    "fresh": "each request brings a new key",
    "reused": "requests bring the same few keys",
    "stored": "requests name a few stored keys, which boards may use",
}
_CHECKS = {
    "two_cores": "each job runs on two cores, and a known answer ends each batch",
    "recomputed": "one core cannot check itself, so software recomputes every answer, and default "
    "placement leaves the work to software",
}
#: With fewer timings than this, a mean is rough.
_FEW_SAMPLES = 100


def time(seconds: float) -> str:
    return latency(seconds * 1e3)


def _count(amount: float, noun: str) -> str:
    text = number(float(f"{amount:.2g}") if amount < 10 else amount)
    return f"{text} {noun}{'' if text == '1' else 's'}"


def _host_cores() -> int:
    return len(os.sched_getaffinity(0))


def operations(plan: Projection) -> Table:
    def row(demand: Demand) -> list[str]:
        cells = [str(demand.work), rate(demand.rate), time(demand.cost.software_s)]
        if not (job := demand.cost.board):
            return [*cells, "-", "-", "-", "-"]
        return [*cells, time(job.server_s), *map(number, (job.cycles, *job.link_bytes))]

    headings = ["Operation", "Rate", "CPU in software", "CPU with a board", "Cycles"]
    return [*headings, "Bytes in", "Bytes out"], [row(it) for it in plan.demands]


def bitstreams(plan: Projection) -> Table:
    parts = list(plan.groups[0].limits)
    rows = [
        [it.name, *map(rate, it.limits.values()), PARTS[it.bottleneck], number(it.boards)]
        for it in plan.groups
    ]
    limits = [PARTS[part][0].upper() + PARTS[part][1:] for part in parts]
    return ["One board's limits", *limits, "Bottleneck", "Boards"], rows


def latencies(plan: Projection) -> Table:
    def row(group: Group) -> list[str]:
        it = group.latency
        budget = "-" if it.budget_s is None else time(it.budget_s)
        within = number(it.jobs_within_budget), rate(it.rate_within_budget)
        return [group.name, time(it.job_s), time(it.full_batch_s), budget, *within]

    headings = ["One board's latency", "One job", "Full batch", "Budget"]
    return [*headings, "Jobs within it", "Rate within it"], [row(it) for it in plan.groups]


def totals(plan: Projection) -> Iterator[tuple[str, str]]:
    if plan.groups:
        cores = _count(plan.server_cores, "core")
        yield "On boards", f"{_count(plan.boards, f'{plan.board.name} board')}, and {cores}"
    cores = _count(plan.software_cores, "core")
    yield "In software", f"{cores} like this host's, which has {_host_cores()}"


def _reason(plan: Projection, group: Group) -> str:
    freed = group.software_cores - group.server_cores
    price = _count(group.boards * plan.board.price_cores, "core")
    frees = f"free {_count(freed, 'core')}" if freed > 0 else "free no CPU"
    text = f"{group.name}: {_count(group.boards, 'board')} would {frees}, for the price of {price}."
    if group.better_buy == "boards":
        return text
    if group.required:
        return f"{text} Software would be the better buy, but the placement rules it out."
    if group.latency.rate_within_budget == 0:
        return text
    if group.pays_from_rate is None:
        return f"{text} No rate changes that."
    if group.pays_from_rate > group.rate:
        return f"{text} One pays from {rate(group.pays_from_rate)}."
    return f"{text} Fewer would pay, with software doing the rest."


def _about_budget(plan: Projection, group: Group) -> Iterator[str]:
    it = group.latency
    if it.budget_s is None or it.rate_within_budget is None:
        return
    budget = f"the latency budget of {time(it.budget_s)}"
    if not it.rate_within_budget:
        yield (
            f"{group.name}: one job takes {time(it.job_s)}, which is over {budget}, so default "
            "placement leaves this work to software. Raise pool.latency_budget, or insist on "
            "hardware."
        )
    elif round(it.rate_within_budget / group.board_rate, 6) < 1 - plan.headroom:
        yield (
            f"{group.name}: {budget} holds a board to {rate(it.rate_within_budget)} of its "
            f"{rate(group.board_rate)}, and the boards are counted at that rate."
        )


def unmeasured(work: Work) -> str:
    return f"no cycles are on record for {work}; `kempool hw table` measures them"


def verdict(plan: Projection) -> list[str]:
    """The advice, and then its reasons."""
    boards, cores = _count(plan.advised_boards, "board"), _count(plan.advised_cores, "core")
    unknown = [it.work for it in plan.demands if it.cost.unmeasured]
    if unknown and not plan.groups:
        advice = "Only software can be projected."
    elif not plan.groups:
        advice = "No board would get any of this work, so it is for software."
    elif plan.advice == "software":
        advice = "Software is the better buy."
    elif plan.advice == "boards":
        advice = f"Use {boards}, beside {cores}."
    else:
        names = " and ".join(group.name for group in plan.groups if group.chosen)
        advice = f"Use {boards} for {names}, beside {cores}. Otherwise software is the better buy."
    reasons = [_reason(plan, group) for group in plan.groups]
    reasons += [text for group in plan.groups for text in _about_budget(plan, group)]
    return [advice, *reasons, *(f"Left to software: {unmeasured(work)}." for work in unknown)]


def _cited(figure: Figure, unit: str) -> str:
    return f"{number(figure.value)} {unit} ({figure.source}: {figure.basis})"


def _about_processor(board: Board) -> Iterator[str]:
    it, per_byte = board.processor, "cycles a byte"
    if board.unused_report:
        yield board.unused_report
    if board.agent_bytes_per_s:
        yield (
            f"The board's processor passes on {number(board.agent_bytes_per_s / 1e6)} MB/s, in and "
            f"out, with the cipher, TCP and the copies ({board.origins['agent_bytes_per_s']})."
        )
    else:
        yield (
            f"The board's processor is {it.cores} {it.name} cores at {number(it.clock_hz / 1e6)} "
            "MHz (published), and one thread does all network and TLS work. Its speed is an "
            "estimate, which may be off by a factor of two: measure it with "
            "`kempool-agent doctor --json`, and give the report to --doctor."
        )
        yield f"The cipher takes {_cited(it.cipher_cycles_per_byte, per_byte)}."
        yield (
            f"TCP takes {_cited(it.tcp_cycles_per_byte, per_byte)}. That thread bears "
            f"{percent(INWARDS.tcp_share)} of it for a byte in, and {percent(OUTWARDS.tcp_share)} "
            "for a byte out (estimated)."
        )
        yield (
            f"A copy takes {_cited(it.copy_cycles_per_byte, per_byte)}, and a wipe "
            f"{_cited(it.wipe_cycles_per_byte, per_byte)}. A byte in takes {sum(INWARDS.copies)} "
            f"copies and {sum(INWARDS.wipes)} wipes. A byte out takes {sum(OUTWARDS.copies)} "
            f"copies, {sum(OUTWARDS.wipes)} wipes and {OUTWARDS.cache_passes} passes of cache "
            "maintenance, each as long as a wipe."
        )
    fixed = f"The fixed cost of a batch is {time(board.batch_s)}"
    if board.round_trip_s:
        yield f"{fixed} ({board.origins['round_trip_s']})."
    else:
        yield (
            f"{fixed}. The agent runs {_cited(it.batch_instructions, 'instructions')}, and the "
            f"batch takes {_cited(it.batch_cycles, 'cycles')}."
        )


def _about_boards(plan: Projection) -> Iterator[str]:
    board = plan.board

    def origin(name: str, otherwise: str = "assumed") -> str:
        return board.origins.get(name, otherwise)

    yield (
        f"The clock is {number(board.clock_hz / 1e6)} MHz ({origin('clock_hz', 'a target')}). "
        f"Cycles are simulated, for the preset `{board.preset}`."
    )
    jobs = {str(it.work): it.cost.board for it in plan.demands if it.cost.board}
    if others := {name: job.preset for name, job in jobs.items() if job.preset != board.preset}:
        yield (
            f"That preset has not been measured for {', '.join(others)}. The cycles of the smaller "
            f"`{min(others.values())}` stand in."
        )
    builds = dict.fromkeys((job.family, job.variant, job.preset, None) for job in jobs.values())
    yield from filter(None, map(table.warning, map(figures.load().area, builds)))
    for check, meaning in _CHECKS.items():
        if families := dict.fromkeys(job.family for job in jobs.values() if job.check == check):
            yield f"On {', '.join(families)}, {meaning}."
    if any(job.family == "mceliece-keygen" for job in jobs.values()):
        yield f"A McEliece key without `f` takes {MEAN_FAILURES} failed attempts on average."
    yield (
        f"The link has {number(board.link_bits_per_s / 1e6)} Mbit/s each way "
        f"({origin('link_bits_per_s')}), {PAYLOAD_SHARE:.0%} of it for batches, and a round trip "
        f"of {time(board.latency_s)} ({origin('latency_s')})."
    )
    yield f"DMA moves {number(board.dma_bytes_per_s / 1e6)} MB/s each way."
    yield from _about_processor(board)
    yield (
        f"The limits are for full batches, of {BATCH_JOBS} runs or 2 MiB, of which up to "
        f"{BATCHES_IN_FLIGHT} travel at once."
    )
    if any(group.latency.budget_s is not None for group in plan.groups):
        yield (
            "Under default placement, batches are only as large as can be back within the latency "
            "budget, or within twice software's time if that is longer."
        )
    yield f"Each bitstream has boards of its own, with {percent(plan.headroom)} of each kept spare."
    yield f"A board costs as much as {_count(board.price_cores, 'core')} ({origin('price_cores')})."


def assumptions(plan: Projection, mode: str, checked_share: float) -> Iterator[str]:
    if plan.groups:
        yield from _about_boards(plan)
    keyed = [it.work for it in plan.demands if it.work.operation != "keygen"]
    for use, meaning in _KEYS.items():
        if names := dict.fromkeys(work.algorithm for work in keyed if work.keys == use):
            yield f"For {', '.join(names)}, {meaning}."
    checks = f", recomputing a sample of {percent(checked_share)}" if plan.groups else ""
    yield (
        f"CPU time is a busy server's, for {mode} calls over TLS{checks}. The cryptography was "
        "timed on this host just now, and the network's share is scaled from a benchmark."
    )
    for it in plan.demands:
        if it.work.operation == "keygen" and it.cost.samples < _FEW_SAMPLES:
            yield f"Software's time for {it.work} is the mean of only {it.cost.samples} keys."


def as_json(plan: Projection, mode: str, checked_share: float) -> dict[str, Any]:
    def operation(demand: Demand) -> dict[str, Any]:
        cost = dataclasses.asdict(demand.cost)
        facts = {"placement": demand.placement, "rate": demand.rate}
        return dataclasses.asdict(demand.work) | facts | cost

    derived = ("dma_bytes_per_s", "link_bytes_per_s", "batch_s")
    totals = ("rate", "boards", "bottleneck", "server_cores", "software_cores")
    advice = ("advice", "advised_boards", "advised_cores", "headroom")
    return {
        "projection": True,
        **{name: getattr(plan, name) for name in (*totals, *advice)},
        "host_cores": _host_cores(),
        "mode": mode,
        "verdict": verdict(plan),
        "bitstreams": [dataclasses.asdict(group) for group in plan.groups],
        "operations": [operation(demand) for demand in plan.demands],
        "board": dataclasses.asdict(plan.board) | {it: getattr(plan.board, it) for it in derived},
        "assumptions": list(assumptions(plan, mode, checked_share)),
    }
