"""Stored keys on a virtual board that fails, and keys that only a board may use."""

import contextlib

import pytest

import kempool
from kempool._board.virtual import socket_folder
from pool_rig import MLKEM, Front, VirtualBoard


@contextlib.contextmanager
def one_board(folder, *options, **settings):
    with socket_folder() as at, contextlib.closing(VirtualBoard(at, "b0", *options)) as board:
        board.wait_for_agent()
        with Front(folder, [board], **settings) as front:
            front.all_ready()
            yield front, board


def decapsulate(client, name, sent, **options):
    return client.decapsulate_by_name(name, sent.key_version, sent.ciphertext, **options)


def test_a_board_that_makes_bad_keys_is_withdrawn_and_fails_no_call(tmp_path):
    with one_board(tmp_path, "--quarantine=3600") as (front, board):
        front.client.create_key("first", MLKEM, hardware="allow")
        assert (front.view(board).jobs, front.view(board).checked) == (1, 1)
        board.switch("flip").touch()
        for name in (f"key-{number}" for number in range(30)):
            front.client.create_key(name, MLKEM, hardware="allow")
            sent = front.client.encapsulate_by_name(name, placement="software")
            opened = decapsulate(front.client, name, sent, placement="software")
            assert opened.shared_secret == sent.shared_secret
        front.reach(board, state="quarantined")


def test_a_key_that_requires_hardware_is_refused_a_single_core(tmp_path):
    with one_board(tmp_path, "--preset=area") as (front, board):
        front.client.create_key("confined", MLKEM, hardware="require")
        sent = front.client.encapsulate_by_name("confined", placement="software")
        before = front.view(board).jobs
        with pytest.raises(kempool.NoBoardError, match=r"set pool\.recompute_required_keys"):
            decapsulate(front.client, "confined", sent)
        assert front.view(board).jobs == before


@pytest.mark.parametrize(
    ("preset", "allowed", "recomputed"),
    [("balanced", "false", 0), ("balanced", "true", 0), ("area", "true", 1)],
)
def test_a_key_that_requires_hardware_is_recomputed_only_by_leave_and_for_a_single_core(
    tmp_path, preset, allowed, recomputed
):
    options = f"--preset={preset}", "--quarantine=3600"
    env = {"KEMPOOL_POOL_CHECKED_SHARE": "100%", "KEMPOOL_POOL_RECOMPUTE_REQUIRED_KEYS": allowed}
    with one_board(tmp_path, *options, **env) as (front, board):
        front.client.create_key("confined", MLKEM, hardware="require")
        sent = front.client.encapsulate_by_name("confined", placement="software")
        before = front.view(board)
        assert decapsulate(front.client, "confined", sent).shared_secret == sent.shared_secret
        after = front.view(board)
        assert (after.jobs, after.checked) == (before.jobs + 1, before.checked + recomputed)

        board.switch("flip-once").touch()
        with pytest.raises(kempool.BoardUnavailableError, match="wrong answer"):
            decapsulate(front.client, "confined", sent)
