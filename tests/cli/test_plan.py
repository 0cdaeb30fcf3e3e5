"""`kempool plan`. This host's timings vary, so only what must hold on any host is checked."""

import json
import re

import pytest
from click.testing import CliRunner

from kempool import _native
from kempool._board import figures
from kempool._cli.main import kempool
from kempool._plan import words, work
from kempool._plan.board import PROFILES
from kempool._plan.projection import Demand, Projection
from testkit.serving import ROOT, run

GIGABIT = 1e9 / 8 * 1448 / 1538
MCELIECE = "mceliece348864"
#: A full batch has 256 jobs twice, and a known answer.
RUNS = 2 + 1 / 256
#: For one run of an ML-KEM-768 encap, a descriptor, the key and the randomness go in. A completion,
#: the ciphertext and the secret come out.
RUN_IN, RUN_OUT = 32 + 1184 + 32, 16 + 1088 + 32
#: The second run adds only its two records to the link.
LINK_IN, LINK_OUT = RUN_IN * 257 / 256 + 32, RUN_OUT * 257 / 256 + 16


def invoke(flags, status=0):
    """In this process, so that the host is timed only once for each operation."""
    result = CliRunner().invoke(kempool, ["plan", *flags.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def plan(flags):
    return json.loads(invoke(f"--json {flags}"))


def recorded(algorithm, operation):
    return figures.load().find(algorithm, operation, "balanced")


def test_the_limits_come_from_recorded_cycles_and_the_bytes_of_a_job():
    result = plan("--rate 200k")
    [group] = result["bitstreams"]
    cycles = RUNS * recorded("ML-KEM-768", "encap").sustained_cycles
    expected = {"core": 100e6 / cycles, "dma": 800e6 / RUNS / RUN_IN, "link": GIGABIT / LINK_IN}
    assert {name: group["limits"][name] for name in expected} == pytest.approx(expected)
    assert result["operations"][0]["board"]["link_bytes"] == [LINK_IN, LINK_OUT]
    assert (result["bottleneck"], result["boards"], result["projection"]) == ("agent", 15, True)


@pytest.mark.parametrize(
    ("board", "clock", "cycles_in", "cycles_out"),
    [
        # The cipher, the network thread's share of TCP, its copies and its wipes.
        ("pynq-z2", 650e6, 9.05 + 2 + 2 * 1.3 + 2 * 0.5, 9.05 + 4 + 1.3 + 2 * 0.5),
        ("kv260", 1333e6, 2.8 + 1 + 2 * 1 + 2 * 0.25, 2.8 + 2 + 1 + 2 * 0.25),
    ],
)
def test_the_network_thread_limits_ml_kem_on_every_board(board, clock, cycles_in, cycles_out):
    result = plan(f"--rate 1 --board {board}")
    [group] = result["bitstreams"]
    batch = 256 * (LINK_IN * cycles_in + LINK_OUT * cycles_out) / clock + result["board"]["batch_s"]
    assert (group["bottleneck"], group["board_rate"]) == ("agent", pytest.approx(256 / batch))


def test_a_z2_passes_what_published_figures_allow_a_native_agent():
    [group] = plan("--rate 1")["bitstreams"]
    assert 40e6 < group["board_rate"] * 2384 < 60e6


@pytest.mark.parametrize("board", PROFILES)
def test_each_of_the_processors_costs_is_named_with_its_source(board):
    result = plan(f"--rate 1 --board {board}")
    text = " ".join(invoke(f"--rate 1 --board {board}").split())
    costs = [f"{it}_cycles_per_byte" for it in ("cipher", "tcp", "copy", "wipe")]
    for name in (*costs, "batch_instructions", "batch_cycles"):
        figure = result["board"]["processor"][name]
        cited = rf"{figure['value']:,} [a-z ]+ \({figure['source']}: {re.escape(figure['basis'])}"
        assert re.search(cited, text)
        assert re.search(cited, " ".join(result["assumptions"]))


def test_small_batches_pay_their_fixed_cost_even_with_the_fastest_processor():
    result = plan(f"--rate 1 --alg {MCELIECE} --agent 1000GB/s")
    assert result["bitstreams"][0]["limits"]["agent"] == pytest.approx(
        513 / result["board"]["batch_s"]
    )


def latency(flags):
    [group] = plan(f"--rate 1 {flags}")["bitstreams"]
    return group["latency"]


def test_a_batchs_latency_has_the_network_the_processor_and_the_core():
    fixed = 1e-3 + plan("--rate 1")["board"]["batch_s"]
    row = recorded("ML-KEM-768", "encap")
    # Those of the network thread, and then the board thread's copy, wipes and cache maintenance.
    passing = (LINK_IN * (14.65 + 1.3 + 2 * 0.5) + LINK_OUT * (15.35 + 1.3 + 3 * 0.5)) / 650e6
    found = latency("")
    assert found["job_s"] == pytest.approx(fixed + passing + row.cycles / 100e6)
    assert found["full_batch_s"] == pytest.approx(
        fixed + 256 * (passing + RUNS * row.sustained_cycles / 100e6)
    )


def test_a_z2s_full_batch_misses_the_budget_so_its_batches_are_smaller():
    usual, patient = latency(""), latency("--latency-budget 1s")
    assert usual["full_batch_s"] > usual["budget_s"] == 0.01
    # Two travel at once, and both must pass the network thread within the budget.
    assert usual["rate_within_budget"] == pytest.approx(
        2 * usual["jobs_within_budget"] / 0.01, 0.02
    )
    assert usual["rate_within_budget"] < patient["rate_within_budget"]
    assert patient["jobs_within_budget"] == 256


def test_the_budget_adds_boards_unless_work_insists_on_them():
    held, free = (plan(f"--rate 36k --latency 7ms {it}") for it in ("", "--placement hardware"))
    assert (held["boards"], free["boards"]) == (6, 3)
    assert "the latency budget of 10 ms holds a board to" in held["verdict"][-1]
    assert free["bitstreams"][0]["latency"]["budget_s"] is None
    assert "budget" not in " ".join(free["verdict"])


def test_boards_that_no_job_returns_from_in_time_are_not_advised():
    flags = "--rate 1k --alg ML-KEM-1024 --op decap --board-price 0 --latency 500ms"
    late = plan(flags)
    assert (late["advice"], late["bitstreams"][0]["pays_from_rate"]) == ("software", None)
    assert "over the latency budget" in late["verdict"][-1]
    assert plan(f"{flags} --latency-budget 2s")["advice"] == "boards"


def test_work_that_is_slow_in_software_has_a_longer_budget():
    result = plan(f"--alg {MCELIECE} --op keygen --rate 1 --latency-budget 1ms")
    assert (
        result["bitstreams"][0]["latency"]["budget_s"] == 2 * result["operations"][0]["software_s"]
    )


@pytest.mark.parametrize(
    ("flags", "bottleneck", "rate"),
    [
        ("--clock 10", "core", None),
        ("--link 100Mbps", "link", GIGABIT / 10 / LINK_IN),
        ("--link 12.5MB/s", "link", GIGABIT / 10 / LINK_IN),
        ("--dma 12.48MB/s", "dma", 10_000 / RUNS),
        ("--agent 23.84MB/s", "agent", 23.84e6 / (LINK_IN + LINK_OUT)),
        ("--latency 60s", "round_trip", 4 * 256 / 60),
    ],
)
def test_any_part_can_be_the_bottleneck(flags, bottleneck, rate):
    [group] = plan(f"--rate 1k {flags}")["bitstreams"]
    assert group["bottleneck"] == bottleneck
    rate = rate or 10e6 / RUNS / recorded("ML-KEM-768", "encap").sustained_cycles
    assert group["board_rate"] == min(group["limits"].values()) == pytest.approx(rate, rel=0.001)


@pytest.mark.parametrize(
    ("flags", "boards"),
    [
        ("--rate 30k --headroom 0", 3),
        ("--rate 30001 --headroom 0", 4),
        ("--rate 30k --headroom 50%", 6),
    ],
)
def test_boards_are_rounded_up_after_their_headroom(flags, boards):
    assert plan(f"--dma {RUNS * RUN_IN / 100}MB/s --placement hardware {flags}")["boards"] == boards


def test_a_mix_shares_both_ways_of_the_link_and_a_hybrid_shares_its_bitstream():
    [group] = plan("--alg ML-KEM-768,X-Wing --op keygen,decap --rate 1k")["bitstreams"]
    assert group["limits"]["link"] == pytest.approx(
        GIGABIT / ((96 + 32 + 1088 + 64) / 2 * 257 / 256 + 32)
    )
    keygen, decap = (recorded("ML-KEM-768", it).sustained_cycles for it in ("keygen", "decap"))
    assert group["limits"]["core"] == pytest.approx(100e6 / RUNS / ((keygen + keygen + decap) / 2))


def test_each_bitstream_has_its_own_boards_and_some_work_has_none():
    result = plan(f"--alg ML-KEM-512,{MCELIECE},leda-uniform-c1 --op encap --rate 3")
    names = [(it["family"], it["variant"], it["boards"]) for it in result["bitstreams"]]
    assert names == [("mlkem", None, 1), ("mceliece", MCELIECE, 1)]
    assert result["operations"][-1]["board"] is None
    assert (result["boards"], result["advice"], result["advised_boards"]) == (2, "software", 0)


def test_keys_that_come_again_stay_off_the_link():
    def job(flags):
        return plan(f"--rate 1 {flags}")["operations"][0]["board"]

    assert job("--keys stored")["link_bytes"][0] == pytest.approx(LINK_IN - 1184 * 255 / 256)
    reused, fresh = job(f"--alg {MCELIECE}"), job(f"--alg {MCELIECE} --keys fresh")
    assert (reused["link_bytes"][0], fresh["link_bytes"][0]) == (64, 64 + 261_120)
    row = recorded(MCELIECE, "encap")
    assert (reused["cycles"], fresh["cycles"]) == (row.sustained_cycles, row.cycles)
    assert reused["dma_bytes"][0] == 64 + 261_120 / 64


def test_the_merge_width_is_that_of_the_boards_presets():
    table = (ROOT / "rtl/mceliece/family.toml").read_text()
    for board in PROFILES.values():
        width = re.search(rf"presets\.{board.preset}\][^\[]*Requests = (\d+)", table)
        assert int(width[1]) == work.MERGE_WIDTH


def test_key_generation_counts_its_restarts_and_the_servers_checks():
    [cost] = plan(f"--alg {MCELIECE} --op keygen --rate 1")["operations"]
    once = recorded(MCELIECE, "keygen").cycles
    assert 2 * once < cost["board"]["cycles"] < 3.46 * once
    assert 0.01 * cost["software_s"] < cost["board"]["server_s"] < cost["software_s"]


@pytest.mark.parametrize("algorithm", ["SecP384r1MLKEM1024", "newhope-usenix", "leda-uniform-c1"])
def test_every_codec_can_be_timed(algorithm):
    for operation in _native.find_algorithm(algorithm).hardware_operations:
        cost = _native.measure_cost(algorithm, operation, "fresh")
        assert min(cost.software_s, cost.host_s, cost.input_bytes, cost.output_bytes) > 0


def projected(*loads):
    """Each is a family, a rate, and a placement. A board does 1,000 a second, and frees 3 cores."""
    demands = []
    for family, rate, placement in loads:
        job = work.OnBoard(family, None, "balanced", 100_000, (8, 8), (8, 8), 256, server_s=0.001)
        what = work.Work(family, "encap", "fresh")
        demands.append(Demand(what, placement, rate, work.Cost(0.004, 1000, job)))
    return Projection.of(PROFILES["pynq-z2"], demands, headroom=0)


@pytest.mark.parametrize(
    ("loads", "advice", "boards", "cores", "said"),
    [
        ([("a", 600, "default")], "software", 0, 2.4, "One pays from 667/s"),
        ([("a", 700, "default")], "boards", 1, 0.7, "Use 1 board, beside 0.7 cores"),
        ([("a", 1100, "default")], "software", 0, 4.4, "Fewer would pay"),
        ([("a", 10, "hardware")], "boards", 1, 0.01, "the placement rules it out"),
        ([("a", 2000, "default"), ("b", 100, "default")], "mixed", 2, 2.4, "2 boards for a,"),
    ],
)
def test_boards_pay_once_they_free_their_price_in_cores(loads, advice, boards, cores, said):
    result = projected(*loads)
    assert (result.advice, result.advised_boards) == (advice, boards)
    assert result.advised_cores == pytest.approx(cores)
    assert said in " ".join(words.verdict(result))


def test_a_board_saves_nothing_if_every_answer_is_checked():
    result = plan("--rate 1000k --checked-share 100% --board-price 0")
    assert result["server_cores"] > result["software_cores"]
    assert "free no CPU" in result["verdict"][1]


@pytest.mark.parametrize("algorithm", [MCELIECE, "leda-uniform-c1"])
def test_a_board_with_one_core_saves_nothing_since_its_answers_are_recomputed(algorithm):
    result = plan(f"--rate 1k --alg {algorithm} --op decap --checked-share 0% --board-price 0")
    assert result["operations"][0]["board"]["check"] == "recomputed"
    assert result["server_cores"] > result["software_cores"]
    assert result["advice"] == "software"
    assert "software recomputes every answer" in " ".join(result["assumptions"])


def test_missing_cycles_are_admitted(monkeypatch):
    table = figures.Figures([recorded("ML-KEM-768", "encap")])
    monkeypatch.setattr(work, "_figures", lambda: table)
    assert "has not been measured" in invoke("--rate 1 --board kv260")
    assert "Only software can be projected" in invoke("--rate 1 --alg ML-KEM-512")
    assert "no cycles are on record" in invoke("--rate 1 --alg ML-KEM-512 --placement hardware", 1)


def test_a_scenario_is_planned_for_its_busiest_stage(tmp_path):
    file = tmp_path / "load.toml"
    file.write_text("[[stage]]\nrate = 5\n[[stage]]\nrate = 200000\n[[stage]]\nrate = 50\n")
    result = plan(str(file))
    assert (result["stage"], result["rate"], result["boards"]) == (2, 200_000, 15)
    assert plan(f"{file} --rate 7")["rate"] == 7


def test_a_plan_says_when_its_bitstream_may_not_be_placed(too_dense):
    said = " ".join(plan("--rate 10 --alg mceliece6960119 --op keygen")["assumptions"])
    assert "over the limit for slices, fan-out on the xc7z020, so it may not be placed" in said


def test_a_doctors_report_replaces_assumptions_and_flags_replace_the_report(tmp_path):
    file = tmp_path / "doctor.json"
    measured = {"clock_hz": 125e6, "link_bits_per_s": 1e9, "tls_bytes_per_s": None}
    file.write_text(json.dumps({"measured": measured | {"tcp_bits_per_s": 4e8}}), "utf-8-sig")
    board = plan(f"--rate 1 --doctor {file}")["board"]
    assert (board["clock_hz"], board["link_bytes_per_s"]) == pytest.approx((125e6, 50e6))
    said = " ".join(plan(f"--rate 1 --doctor {file} --clock 50MHz")["assumptions"])
    assert "50 MHz (given)" in said
    assert "425 Mbit/s each way (from the doctor's report)" in said


def with_report(tmp_path, flags="", **measured):
    (tmp_path / "doctor.json").write_text(json.dumps({"measured": measured}))
    return plan(f"--rate 1 --doctor {tmp_path}/doctor.json {flags}")


def test_the_doctors_speed_and_round_trip_replace_the_processors_estimates(tmp_path):
    measured = {"tls_bytes_per_s": 10_000 * (LINK_IN + LINK_OUT), "round_trip_s": 0.003}
    result = with_report(tmp_path, **measured)
    [group], said = result["bitstreams"], " ".join(result["assumptions"])
    assert group["limits"]["agent"] == pytest.approx(10_000)
    core = recorded("ML-KEM-768", "encap").cycles / 100e6
    assert group["latency"]["job_s"] == pytest.approx(0.001 + 0.003 + 1 / 10_000 + core)
    assert "24.4 MB/s, in and out, with the cipher, TCP and the copies (from the doctor's" in said
    assert "a batch is 3 ms (from the doctor's report)" in said
    assert "estimated" not in said

    # These batches are small, so that speed leaves out most of their fixed cost.
    [small] = with_report(tmp_path, f"--alg {MCELIECE}", **measured)["bitstreams"]
    size = 513 * sum(plan(f"--rate 1 --alg {MCELIECE}")["operations"][0]["board"]["link_bytes"])
    batch = size / measured["tls_bytes_per_s"] + 0.003 * (1 - size / 2**19)
    assert small["limits"]["agent"] == pytest.approx(513 / batch)
    assert with_report(tmp_path, "--agent 1MB/s", **measured)["board"]["agent_bytes_per_s"] == 1e6


def test_an_older_doctors_agent_is_left_out_and_the_plan_says_so(tmp_path):
    old, usual = with_report(tmp_path, clock_hz=125e6, agent_bytes_per_s=500e6), plan("--rate 1")
    assert old["board"]["clock_hz"] == 125e6
    assert old["bitstreams"][0]["board_rate"] == usual["bitstreams"][0]["board_rate"]
    again = "Run `kempool-agent doctor --json` again"
    assert again in " ".join(old["assumptions"])
    assert again not in " ".join(usual["assumptions"])


def test_a_virtual_boards_host_is_not_taken_for_a_boards_processor(tmp_path):
    virtual = with_report(tmp_path, virtual=True, tls_bytes_per_s=310e6, round_trip_s=0.003)
    usual = plan("--rate 1")
    assert virtual["bitstreams"][0]["board_rate"] == usual["bitstreams"][0]["board_rate"]
    assert "virtual board, whose figures are those of its host" in " ".join(virtual["assumptions"])


@pytest.mark.parametrize(
    "report",
    [
        "",
        "[]",
        '{"measured": 1}',
        '{"measured": {}}',
        '{"measured": {"clock_hz": NaN}}',
        '{"measured": {"round_trip_s": 0}}',
        '{"measured": {"tls_bytes_per_s": "fast"}}',
        "[" * 9999,
    ],
    ids=range(8),
)
def test_a_file_that_is_no_report_is_refused(tmp_path, report):
    (tmp_path / "doctor.json").write_text(report)
    assert "doctor.json: " in invoke(f"--rate 1 --doctor {tmp_path}/doctor.json", 2)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "needs a rate"),
        ("--rate 0", "--rate: expected operations a second"),
        ("--rate 1 --alg Kyber768", "not ML-KEM"),
        ("--rate 1 --link 100", "such as 100Mbit/s"),
        ("--rate 1 --clock 0", "such as 125MHz"),
        ("--rate 1 --headroom 100%", "0% to 99%"),
        ("--rate 1 --alg newhope-usenix --keys stored", "for one use"),
        ("--rate 1 --alg leda-uniform-c1 --placement hardware", "no board runs"),
        (str(ROOT / "loadtest/scenarios/shifting.toml"), "a stage without one"),
    ],
)
def test_bad_input_names_its_cause(flags, said):
    assert said in invoke(flags, 2)


@pytest.mark.parametrize("path", sorted(ROOT.glob("loadtest/scenarios/*")), ids=lambda it: it.name)
def test_a_rate_replaces_any_scenarios_load(path):
    assert plan(f"{path} --rate 123")["rate"] == pytest.approx(123)


def test_the_text_is_labelled_and_names_the_bottleneck_and_the_better_buy():
    text = run("plan", "--rate", "100").stdout
    assert text.startswith("A projection for 100/s")
    assert re.search(r"mlkem .* processor +1\n", text)
    assert re.search(r"One job +Full batch +Budget.*\n.*\nmlkem .* ms +10 ms ", text)
    for phrase in ("Software is the better buy", "Assumptions", "100 MHz (a target)", "this host"):
        assert phrase in text
