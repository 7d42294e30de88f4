"""Seeded schemas whose keywords are thrown together, over so few values that they often meet."""

import random

NAMES = ["a", "b", "ab", "é"]
CONSTANTS = [None, True, False, 0, 1, 1.0, 2, 2.5, -3, "", "a", "ab", "é", "1", [], [1], {}]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object", "object"]
ATOMS = ["a", "b", "é", ".", r"\d", r"\w", r"\W", r"\s", r"\S", r"\D", "[ab]", "[^a]", r"[^\w]"]
FORMATS = ["date", "ipv4", "uuid", "email", "unknown"]
DRAFTS = ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"]


class Writer(random.Random):
    def expression(self, depth=2):
        def piece():
            group = depth > 0 and self.random() < 0.25
            atom = f"({self.expression(depth - 1)})" if group else self.choice(ATOMS)
            repeats = ["?", "{2}"] if group else ["*", "+", "?", "{2}", "{1,3}", "{2,}"]
            return atom + self.choice(["", "", "", *repeats])

        branches = range(self.choice([1, 1, 2]))
        return "|".join("".join(piece() for _ in range(self.randint(1, 2))) for _ in branches)

    def pattern(self):
        start = self.choice(["", "^", "^", "^", f"^(?{self.choice('=!')}{self.expression(0)})"])
        return start + self.expression() + self.choice(["", "$", "$"])

    def names(self):
        return self.sample(NAMES, self.randint(1, 2))

    def keywords(self, kind, inner):
        def count():
            return self.randrange(4)

        def bound():
            return self.choice([-3, 0, 0.5, 1, 2, 2.5, 12])

        def several():
            return [inner(kind) for _ in range(self.randint(1, 3))]

        common = {
            "enum": lambda: self.sample(CONSTANTS, self.randint(1, 8)),
            **dict.fromkeys(["allOf", "anyOf", "oneOf"], several),
            **dict.fromkeys(["not", "if", "then", "else"], lambda: inner(kind)),
            "$ref": lambda: "#/$defs/shared",
        }
        numbers = {
            **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], bound),
            "multipleOf": lambda: self.choice([2, 3, 0.5, 0.1, 0.01]),
            "const": bound,
        }
        own = {
            "integer": numbers,
            "number": numbers,
            "string": {
                **dict.fromkeys(["minLength", "maxLength"], count),
                "pattern": self.pattern,
                "format": lambda: self.choice(FORMATS),
            },
            "array": {
                **dict.fromkeys(["minItems", "maxItems", "minContains"], count),
                **dict.fromkeys(["items", "contains", "unevaluatedItems"], inner),
                "prefixItems": lambda: [inner(), inner()],
                "uniqueItems": lambda: True,
            },
            "object": {
                **dict.fromkeys(["minProperties", "maxProperties"], count),
                "properties": lambda: {name: inner() for name in self.names()},
                "required": self.names,
                "additionalProperties": lambda: self.choice([False, inner()]),
                "patternProperties": lambda: {self.pattern(): inner() for _ in self.names()},
                "propertyNames": lambda: inner("string"),
                "dependencies": lambda: {self.choice(NAMES): self.names()},
                "dependentSchemas": lambda: {self.choice(NAMES): inner(kind)},
            },
        }
        return own.get(kind, {}), common

    def schema(self, depth, kind=None, refers=True):
        if depth < 0:
            return self.choice(
                [{}, {"type": self.choice(TYPES)}, {"const": self.choice(CONSTANTS)}]
            )
        kind = kind or self.choice(TYPES)
        own, common = self.keywords(kind, lambda kind=None: self.schema(depth - 1, kind, refers))
        schema = {"type": kind} if self.random() < 0.6 else {}
        for name, make in own.items():
            if self.random() < (0.6 if name in ("properties", "items", "pattern") else 0.2):
                schema[name] = make()
        for name, make in common.items():
            if self.random() < 0.06 * (1 + depth) and (refers or name != "$ref"):
                schema[name] = make()
        return schema


def wild_schema(seed):
    writer = Writer(seed)
    rest = {"$defs": {"shared": writer.schema(0, refers=False)}, "$schema": writer.choice(DRAFTS)}
    return writer.schema(writer.randint(0, 2)) | rest
