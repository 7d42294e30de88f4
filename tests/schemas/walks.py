"""Random walks through schemas' automata, judged by the jsonschema package."""

import json
import subprocess

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for


def walk(program, schemas, walks, *flags):
    """For each schema: its `replies`, and any `refusal` or `dead_end`."""
    lines = "".join(json.dumps(schema) + "\n" for schema in schemas)
    command = [program, str(walks), *flags]
    done = subprocess.run(command, input=lines.encode(), stdout=subprocess.PIPE)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(results) == len(schemas), f"it ended at {schemas[len(results)]}"
    return results


def complaints(schema, replies):
    """Each invalid reply with its fault. It checks the formats whose packages are installed."""
    draft = validator_for(schema, default=Draft202012Validator)
    validator = draft(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    errors = ((reply, next(validator.iter_errors(json.loads(reply)), None)) for reply in replies)
    return [(reply, error.message) for reply, error in errors if error]
