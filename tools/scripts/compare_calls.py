#!/usr/bin/env python3
"""Score and time tool calls over HTTP, on spoken-style commands, beside llama-server if asked.

The tools and commands in spoken_commands.json were written by a language model. The method is
printed under the table.
"""

import argparse
import json
import statistics
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measuring import HUGE_PAGES, make_timing_parser, markdown_table, request, serving, spread

METHOD = """\
- Each command is a new chat of one message, with the same five tools.
- A reply is wholly right if it is one call, of the right tool, with the right arguments and no
  others. Letter case is ignored, and an argument that is left out counts as its default.
- A time is of one request over HTTP, until its whole reply. A set's first request, which computes
  the tools, is given apart. The others give a median in each round, over those commands to which
  every server replied with finished calls.
- The servers are started afresh for each round, and take turns at each command.\
"""


def folded(value: object) -> object:
    """As text, since Python takes True for 1."""
    return json.dumps(value, sort_keys=True).lower()


def defaults_of(tools: Any, name: str) -> dict[str, object]:
    [function] = [tool["function"] for tool in tools if tool["function"]["name"] == name]
    properties = function["parameters"]["properties"]
    return {key: schema["default"] for key, schema in properties.items() if "default" in schema}


@dataclass
class Tally:
    """Of one server, on one set."""

    replies: int = 0
    right: int = 0
    calls: int = 0
    parsed: int = 0
    seconds: list[list[float]] = field(default_factory=list)  # By round.

    def add(self, tools: Any, command: Any, message: Any) -> bool:
        defaults = defaults_of(tools, command["name"])
        made = []
        for call in message.get("tool_calls") or []:
            self.calls += 1
            try:
                arguments = defaults | json.loads(call["function"]["arguments"])
                made.append([call["function"]["name"], arguments])
            except json.JSONDecodeError:
                made.append([])
            else:
                self.parsed += 1
        right = folded(made) == folded([[command["name"], defaults | command["arguments"]]])
        self.replies += 1
        self.right += right
        return right

    def medians(self) -> list[float]:
        return [statistics.median(times[1:]) for times in self.seconds]

    def cells(self) -> list[str]:
        return [
            f"{self.right} of {self.replies} ({self.right / self.replies:.0%})",
            f"{self.parsed} of {self.calls}",
            spread([1000 * times[0] for times in self.seconds]),
            spread([1000 * median for median in self.medians()]),
            str(sum(len(times) - 1 for times in self.seconds)),
        ]


def server_commands(options: argparse.Namespace) -> dict[str, list[str | Path]]:
    threads = ["--threads", str(options.threads)]
    commands: dict[str, list[str | Path]] = {}
    if options.llama:
        peer = [options.llama / "llama-server", "-m", options.gguf, "--jinja", "-c", "4096"]
        commands["llama.cpp"] = ["env", HUGE_PAGES, *peer, *threads]
    commands["Thimble"] = [options.thimble, "serve", options.model, *threads]
    return commands


def run_set(
    options: argparse.Namespace, given: Any, ports: dict[str, int], tallies: dict[str, Tally]
) -> None:
    fields = {"tools": given["tools"], "tool_choice": options.tool_choice, "max_tokens": 128}
    fields |= {} if options.default_sampling else {"temperature": 0}
    for tally in tallies.values():
        tally.seconds.append([])
    for command in given["commands"]:
        body = {"messages": [{"role": "user", "content": command["say"]}], **fields}
        seconds, endings = {}, set()
        for name, port in ports.items():
            start = time.perf_counter()
            [choice] = request(port, "/v1/chat/completions", body)["choices"]
            seconds[name] = time.perf_counter() - start
            endings.add(choice["finish_reason"])
            right = tallies[name].add(given["tools"], command, choice["message"])
            if options.show_misses and not right:
                print(f"{name}: {command['say']!r}: {json.dumps(choice['message'])}", flush=True)
        for name, tally in tallies.items():
            if endings == {"tool_calls"} or not tally.seconds[-1]:
                tally.seconds[-1].append(seconds[name])
    if any(len(tally.seconds[-1]) < 2 for tally in tallies.values()):
        sys.exit("no command got a call from every server; try --tool-choice required")


def parse() -> argparse.Namespace:
    parser = make_timing_parser(__doc__, rounds=3)
    default = Path(__file__).with_name("spoken_commands.json")
    parser.add_argument("--commands", type=Path, default=default, help="sets of tools and commands")
    parser.add_argument("--set", action="append", help="only this set; may be repeated")
    parser.add_argument("--gguf", help="the same model for the peer")
    parser.add_argument("--llama", type=Path, help="llama.cpp's folder of programs")
    parser.add_argument("--tool-choice", choices=["auto", "required"], default="auto")
    parser.add_argument("--default-sampling", action="store_true", help="instead of greedy")
    parser.add_argument("--show-misses", action="store_true")
    options = parser.parse_args()
    if bool(options.llama) != bool(options.gguf):
        parser.error("--llama and --gguf go together")
    return options


def main() -> None:
    options = parse()
    sets = json.loads(options.commands.read_text(encoding="utf-8"))
    commands = server_commands(options)
    tallies = {title: {name: Tally() for name in commands} for title in options.set or sets}
    for _ in range(options.rounds):
        with ExitStack() as stack:
            ports = {name: stack.enter_context(serving(line)) for name, line in commands.items()}
            for title, of_set in tallies.items():
                run_set(options, sets[title], ports, of_set)

    titles = [
        "Set",
        "Server",
        "Wholly right",
        "Calls that parse",
        "First, ms",
        "Later, ms",
        "Timed",
    ]
    rows = [[title, name, *tallies[title][name].cells()] for title in tallies for name in commands]
    print(markdown_table(titles, rows), end="\n\n")
    for title, of_set in tallies.items() if options.llama else ():
        pairs = zip(of_set["Thimble"].medians(), of_set["llama.cpp"].medians(), strict=True)
        print(
            f"{title}: a later call takes {spread([a / b for a, b in pairs])} of the peer's time."
        )
    print(f"\n{METHOD}")


if __name__ == "__main__":
    main()
