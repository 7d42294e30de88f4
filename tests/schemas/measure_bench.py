#!/usr/bin/env python3
"""Tells how many of a random sample of JSONSchemaBench are accepted, and checks their replies.

It is run by hand, on a copy of github.com/guidance-ai/jsonschemabench. The exit status is 1 if a
reply is invalid or meets a dead end, or if fewer than 90% of a set are accepted.
"""

import argparse
import json
import random
import re
import sys
from collections import Counter
from pathlib import Path

from referencing.exceptions import Unresolvable
from walks import complaints, walk

SETS = ["Glaiveai2K", "Github_easy", "Github_medium"]


def measure(folder, options):
    files = random.Random(options.seed).sample(sorted(folder.glob("*.json")), options.sample)
    schemas = [json.loads(file.read_bytes()) for file in files]
    results = walk(options.program, schemas, options.walks, *options.flags)
    refusals = Counter()
    replies = faults = unjudged = 0
    for file, schema, result in zip(files, schemas, results, strict=True):
        if "refusal" in result:
            refusals[": ".join(result["refusal"])[:120]] += 1
            continue
        found = [(result["dead_end"], "a dead end")] if "dead_end" in result else []
        try:
            found += complaints(schema, result["replies"])
            replies += len(result["replies"])
        except (re.error, AttributeError, Unresolvable) as error:
            unjudged += 1
            print(f"{file.name}: jsonschema cannot read it: {error}")
        faults += len(found)
        for reply, fault in found[:1]:
            print(f"{file.name}: {fault[:200]}: {reply[-200:]!r}")
    accepted = len(files) - refusals.total()
    print(
        f"{folder.name}: {accepted} of {len(files)} accepted ({accepted / len(files):.1%}), "
        f"{unjudged} not judged; {replies} replies, {faults} faults"
    )
    for refusal, count in refusals.most_common():
        print(f"{count:6} {refusal}")
    return faults == 0 and accepted >= 0.9 * len(files)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmark's data folder")
    parser.add_argument("--program", default="build/release/tests/walk_schemas")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--sample", type=int, default=500, help="schemas of each set")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--walks", type=int, default=20, help="for each schema")
    parser.add_argument(
        "--any-order", action="append_const", const="--any-order", dest="flags", default=[]
    )
    options = parser.parse_args()
    passed = [measure(options.data / name, options) for name in options.sets]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
