"""Closing, threads, signals and forks. What could hang or crash runs in a process of its own."""

import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import thimble

SHORT = {"temperature": 0, "max_tokens": 12}


def test_things_may_go_in_any_order(path, model):
    expected = model.chat().send("hello " * 50, **SHORT).text
    for order in itertools.permutations(["model", "chat", "stream"]):
        held = {"model": thimble.Model(path, threads=2)}
        held["chat"] = held["model"].chat(**SHORT)
        held["stream"] = held["chat"].stream("".join(["hello "] * 50))
        for name in order[:2]:
            del held[name]
            gc.collect(0)
        match held.popitem():
            case "stream", stream:
                assert "".join(stream) == expected
            case "chat", chat:
                assert chat.send("hello " * 50).text == expected
            case _, last:
                assert last.chat().send("hello " * 50, **SHORT).text == expected


def test_all_of_a_closed_model_says_so(model, tmp_path):
    chat = model.chat(**SHORT)
    stream = chat.stream("hello")
    next(stream)
    model.close()
    model.close()
    uses = [stream.__next__, stream.reply, chat.undo, lambda: chat.send("a"), lambda: chat.position]
    uses += [lambda: chat.save(tmp_path / "a"), lambda: chat.load("a"), lambda: model.tokenize("a")]
    for use in uses:
        with pytest.raises(thimble.UsageError, match="the model is closed"):
            use()
    stream.cancel()


def test_a_stopped_reply_keeps_its_text_or_forgets_its_message(model):
    chat, twin = model.chat("Be brief.", **SHORT), model.chat("Be brief.", **SHORT)
    for word in ("one", "two"):
        with chat.stream("never read") as unread:
            pass
        assert (unread.reply().finish, unread.reply().tokens) == ("cancelled", [])
        assert chat.send(word).tokens == twin.send(word).tokens
    stream = chat.stream("three", max_tokens=500)
    first = next(stream)
    stream.cancel()
    assert stream.reply().finish == "cancelled"
    assert stream.reply().text.startswith(first)
    assert chat.position > twin.position


def test_threads_get_the_replies_that_they_would_alone(path, model):
    def talk(on, number):
        chat = on.chat(**SHORT)
        return [chat.send(f"{number}").text, "".join(chat.stream("more")), on.tokenize(f"{number}")]

    expected = [talk(model, number) for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(talk, [model] * 12, range(12))) == expected
        apart = pool.map(lambda number: talk(thimble.Model(path), number), range(4))
        assert list(apart) == expected[:4]


def test_threads_may_share_one_chat(model):
    chat = model.chat(**SHORT)
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(chat.send, ["again"] * 8))
    alone = model.chat(**SHORT)
    replies.sort(key=lambda reply: reply.prompt_tokens)
    assert [reply.tokens for reply in replies] == [alone.send("again").tokens for _ in range(8)]


def test_another_thread_runs_meanwhile_and_may_cancel_or_close(script):
    # Neither timer could fire if the reply held the interpreter's lock.
    assert script("""
        stream = model.chat().stream("a", **ENDLESS)
        threading.Timer(0.05, stream.cancel).start()
        print(stream.reply().finish)
        threading.Timer(0.05, model.close).start()
        try:
            model.chat().send("a", **ENDLESS)
        except thimble.UsageError as error:
            print(error)
    """).splitlines() == ["cancelled", "the model is closed"]


def test_ctrl_c_stops_a_reply_or_a_prefill_and_the_chat_goes_on(script):
    assert script("""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        chat, kept = model.chat(), []
        for prompt in ("word " * 2_000_000, "a"):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                chat.send(prompt, **ENDLESS)
            except KeyboardInterrupt as interrupt:
                kept.append(interrupt)  # As an interactive session keeps its traceback.
                print(chat.position > 0)
        print(len(chat.send("b", **ENDLESS | {"max_tokens": 3}).tokens))
    """).split() == ["False", "True", "3"]


def test_leaving_a_loop_ends_its_reply(script):
    assert (
        script("""
        chat = model.chat()
        for text in chat.stream("a", **ENDLESS):
            break
        print(chat.position < 100)
    """)
        == "True\n"
    )


def test_a_signal_handler_may_use_the_model_and_close_it(script):
    assert script("""
        def handle(*_):
            stream.cancel()
            print(len(model.chat().send("b", **ENDLESS | {"max_tokens": 3}).tokens))
            model.close()

        signal.signal(signal.SIGALRM, handle)
        stream = model.chat().stream("a", **ENDLESS)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            stream.reply()
        except thimble.UsageError as error:
            print(error)
    """).splitlines() == ["3", "the model is closed"]


def test_the_process_may_end_under_a_daemon_thread(script):
    assert (
        script("""
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)  # The thread comes back for the interpreter's lock meanwhile.

        import sys
        sys.slow = Slow()
        stream = model.chat().stream("a", **ENDLESS)
        next(stream)
        threading.Thread(target=stream.reply, daemon=True).start()
        print("ending")
    """)
        == "ending\n"
    )


def test_a_child_of_a_fork_loads_its_own(script):
    assert script("""
        def ask(on):
            return on.chat().send("a", temperature=0, max_tokens=8).tokens

        expected, path = ask(model), model.path
        if os.fork() == 0:
            try:
                ask(model)
            except thimble.UsageError as error:
                print("fork" in str(error))
            model.close()
            del model
            print(ask(thimble.Model(path, cache="256KiB")) == expected)
        else:
            print(os.wait()[1], ask(model) == expected)
    """).split() == ["True", "True", "0", "True"]
