"""The commands, on models with recurrent state, rings and paged tables."""

import os
import subprocess

import pytest

GREEDY = ["--temp", 0, "-n", 12]


@pytest.fixture(scope="module", params=["qwen3_5", "gemma4"])
def newer(request, thimble, tmp_path_factory):
    folder = tmp_path_factory.mktemp("family") / request.param
    maker = os.environ["THIMBLE_MAKE_TINY_CHECKPOINT"]
    subprocess.run([maker, folder, f"--family={request.param}"], check=True)
    path = folder.with_suffix(".thm")
    thimble("convert", folder, "-o", path, "--calibration", "none")
    return path


def test_the_least_budget_runs_and_has_no_checkpoints(thimble, newer, text_file):
    plan = thimble.json("plan", newer)
    assert plan["checkpoints"] == 3
    assert sum(plan["parts"].values()) == plan["arena_bytes"]
    least = ["--budget", plan["minimum_bytes"]]
    assert thimble.json("plan", newer, *least)["checkpoints"] == 0
    assert thimble.json("run", newer, *least, "-f", text_file, *GREEDY)["evicted_slots"] > 0


def test_the_plan_says_what_is_paged_and_the_reply_is_the_same(thimble, newer):
    is_paged = newer.stem == "gemma4"
    assert ("are paged" in thimble("plan", newer).stdout.decode()) == is_paged
    paged, loaded = (thimble.json("plan", newer, "--paging", how) for how in ("per-layer", "none"))
    assert (paged["paged_bytes"] > 0) == is_paged
    assert loaded["parts"]["weights"] - paged["parts"]["weights"] == paged["paged_bytes"]
    replies = [
        thimble.json("run", newer, "-p", "Hi", *GREEDY, *flags)["tokens"]
        for flags in ([], ["--in-place"], ["--paging", "none"])
    ]
    assert replies[0] == replies[1] == replies[2]


@pytest.mark.parametrize(("checkpoints", "reuses"), [(0, False), (1, True)])
def test_a_saved_session_is_rewound_to_its_checkpoint(
    thimble, newer, tmp_path, checkpoints, reuses
):
    run = ["run", newer, *GREEDY, "--checkpoints", checkpoints, "-p", "the thimble holds " * 8]
    session = ["--session", tmp_path / "saved"]
    first, again = (thimble.json(*run, *session) for _ in range(2))
    assert again["tokens"] == first["tokens"]
    assert (again["reused_tokens"] > 0) == reuses


def test_a_server_rewinds_a_stored_session(serve, newer):
    prompt = list(range(40, 240))
    with serve(newer) as server:
        first, again = (server.complete(prompt, temperature=0, max_tokens=9) for _ in range(2))
    assert (again.text, again.cached_tokens) == (first.text, 160)
