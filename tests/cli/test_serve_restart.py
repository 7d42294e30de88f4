"""--session-folder keeps the server's sessions across a restart."""

import stat

import pytest
from serving import CHAT, Reply, Server, assistant, prose, user, wait_until

CHAT_SO_FAR = [user(prose(1, 50))]
KEY = "a-key-of-the-client"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "new" / "sessions"


def ask(server, messages, token=KEY, **fields):
    body = {"messages": messages, "temperature": 0, "max_tokens": 8, "prompt_cache_key": KEY}
    return Reply(server.ask(CHAT, body | fields, Authorization=f"Bearer {token}").json())


def start_chat(serve, model, folder):
    """Returns its next turn."""
    with serve(model, "--session-folder", folder) as server:
        return [*CHAT_SO_FAR, assistant(ask(server, CHAT_SO_FAR).text), user("And?")]


def test_a_chat_goes_on_within_its_scope_and_no_key_is_stored(serve, model, folder):
    turn = start_chat(serve, model, folder)
    with serve(model, "--session-folder", folder) as server:
        fresh = ask(server, turn, token="another")
        assert fresh.cached_tokens == ask(server, turn, prompt_cache_key="x").cached_tokens == 0
        resumed = ask(server, turn)
        assert resumed.gist() == fresh.gist()
        assert resumed.cached_tokens >= 128
    assert len(list(folder.glob("*.session"))) == 3
    for path in [folder, *folder.iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path == folder else 0o600)
        assert KEY not in path.name
        assert path == folder or KEY.encode() not in path.read_bytes()


def test_an_idle_server_has_saved_before_it_is_killed(thimble, serve, model, folder):
    killed = Server(thimble.argv("serve", model, "--session-folder", folder))
    with killed.log, killed.process:
        try:
            ask(killed, CHAT_SO_FAR)
            error = thimble.error("serve", model, "--port", 0, "--session-folder", folder, status=1)
            assert "another server" in error
            wait_until(lambda: list(folder.glob("*.hashes")))
        finally:
            killed.process.kill()

    # What a kill in the middle of later saves would leave, and a file of the user's.
    [snapshot] = folder.glob("*.session")
    leftovers = [folder / f"{snapshot.name}.thimble-draft", folder / "7-9.session"]
    for path in [*leftovers, folder / "notes.session"]:
        path.write_bytes(snapshot.read_bytes()[:999])
    with serve(model, "--session-folder", folder) as server:
        assert ask(server, CHAT_SO_FAR).cached_tokens >= 128
    assert not any(path.exists() for path in leftovers)
    assert (folder / "notes.session").exists()


def test_a_save_that_failed_is_tried_again(serve, model, folder):
    with serve(model, "--session-folder", folder) as server:
        away = folder.rename(folder.with_name("away"))
        ask(server, CHAT_SO_FAR)
        wait_until(lambda: "was not saved" in server.errors())
        away.rename(folder)
    with serve(model, "--session-folder", folder) as server:
        assert ask(server, CHAT_SO_FAR).cached_tokens >= 128


def test_another_model_leaves_the_sessions_for_their_own(serve, model, fp32_model, folder):
    turn = start_chat(serve, model, folder)
    with serve(fp32_model, "--session-folder", folder) as server:
        assert "unused: 1" in server.errors()
        assert ask(server, turn).cached_tokens == 0
    with serve(model, "--session-folder", folder) as server:
        assert ask(server, turn).cached_tokens >= 128


def test_under_another_budget_a_reply_is_still_a_fresh_one(thimble, serve, model, folder):
    small = ["--budget", thimble.json("plan", model, "--serve")["minimum_bytes"] + 20_000]
    chat, evicted = [user(prose(2, 80))], []
    for flags in ([], small, []):
        with serve(model, "--session-folder", folder, *flags) as server:
            reply = ask(server, chat)
            assert reply.gist() == ask(server, chat, token=f"fresh {len(chat)}").gist()
        chat += [assistant(reply.text), user("And?")]
        evicted.append(reply.evicted_slots)
    assert evicted[1] > evicted[2]


def test_the_folder_keeps_only_what_the_store_keeps(serve, model, folder):
    with serve(model, "--session-folder", folder) as server:
        for number in range(4):
            ask(server, [user(prose(number, 50))])
    with serve(model, "--session-folder", folder, "--sessions", 2) as server:
        assert len(list(folder.iterdir())) == 1 + 2 * 2
        assert ask(server, [user(prose(3, 50))]).cached_tokens >= 128


def test_damage_costs_only_what_is_damaged(thimble, serve, model, folder):
    turn = start_chat(serve, model, folder)
    [snapshot] = folder.glob("*.session")
    snapshot.write_bytes(snapshot.read_bytes()[:-100])
    with serve(model, "--session-folder", folder) as server:
        assert snapshot.name in server.errors()
        assert not snapshot.exists()
        assert ask(server, turn).cached_tokens == 0

    (folder / "scopes.secret").write_bytes(b"short")
    flags = ["serve", model, "--port", 0, "--session-folder"]
    assert "--reuse off" in thimble.error(*flags, folder, "--reuse", "off", status=2)
    assert "damaged" in thimble.error(*flags, folder, status=1)
    assert "scopes.secret" in thimble.error(*flags, folder / "scopes.secret", status=1)
