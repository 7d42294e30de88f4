"""Many requests of every kind, from several clients at once."""

import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from serving import CHAT, ENDLESS, Answer, assistant, held_to, post_bytes, user

SANITIZED = bool(os.environ.get("THIMBLE_SANITIZERS"))
CLIENTS = 5
ROUNDS = 5
REQUESTS = 500 if SANITIZED else 10_000
HELLO = {"messages": [user("Hello")], "max_tokens": 2}


class Client:
    def __init__(self, server, seed):
        self.server, self.random = server, random.Random(seed)
        self.chat, self.stalled = [], []

    def turn(self):
        chat = [*(self.chat if len(self.chat) < 8 else []), user(str(self.random.random())[:9])]
        self.chat = [*chat, assistant(self.server.chat(chat, max_tokens=3).text)]

    def stream(self):
        assert self.server.ask(CHAT, HELLO | {"stream": True}).events()

    def schema(self):
        number = self.random.randrange(100)
        assert int(self.server.chat("?", response_format=held_to({"const": number})).text) == number

    def figures(self):
        assert self.server.ask(self.random.choice(["/", "/metrics", "/status"])).status == 200

    def malformed(self):
        self.server.send(post_bytes(self.random.randbytes(self.random.randrange(9999)))).error(400)

    def mangled(self):
        data = bytearray(post_bytes(HELLO))
        data[self.random.randrange(len(data))] = self.random.randrange(256)
        self.server.connect(data).close()

    def oversized(self):
        self.server.send(post_bytes(bytes(self.random.randint(65537, 300000)))).error(413)

    def slow(self):
        """It leaves a request half sent, and finishes an earlier one."""
        data = post_bytes(HELLO)
        cut = self.random.randrange(1, len(data))
        self.stalled.append((self.server.connect(data[:cut]), data[cut:]))
        if len(self.stalled) > 3:
            connection, rest = self.stalled.pop(0)
            with connection:
                connection.sendall(rest)
                assert Answer.on(connection).status == 200

    def abandoned(self):
        with self.server.connect(post_bytes(ENDLESS | {"stream": True})) as connection:
            connection.recv(self.random.randrange(2))

    def run(self, count):
        good = [self.turn, self.turn, self.stream, self.schema, self.figures]
        bad = [self.malformed, self.mangled, self.oversized, self.slow, self.abandoned]
        acts = self.random.choices(good + bad, k=count)
        for act in acts:
            act()
        for connection, _ in self.stalled:
            connection.close()
        return Counter(act.__name__ for act in acts)


def test_good_requests_are_answered_among_bad_ones_and_memory_stays_flat(serve, model):
    flags = ["--threads", 1, "--budget", "4MiB", "--max-body", "64KiB", "--timeout", 600]
    count, done, resident = REQUESTS // ROUNDS // CLIENTS, Counter(), []
    with serve(model, *flags) as server, ThreadPoolExecutor(CLIENTS) as pool:
        for first_seed in range(0, ROUNDS * CLIENTS, CLIENTS):
            clients = [Client(server, first_seed + i) for i in range(CLIENTS)]
            done += sum(pool.map(lambda client: client.run(count), clients), Counter())
            server.wait_for("active_requests", 0)
            resident.append(server.resident_bytes())
        assert server.metric("abandoned_total") > 0
    print(done, [f"{size / 2**20:.1f} MiB" for size in resident])
    assert (done.total(), len(done)) == (REQUESTS, 9)
    if not SANITIZED:  # A sanitizer holds freed memory back, and finds leaks by itself.
        assert resident[-1] - resident[0] < 2 * 2**20
