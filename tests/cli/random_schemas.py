"""Seeded JSON Schemas that some value fits, from every keyword that is enforced."""

import random

NAMES = ["a", "ab", "name", "", "é", 'q"', "a\\b", "x/y", "\n", "type", "$ref", "😀"]
CONSTANTS = [None, True, False, 0, 1, 12, -3.5, 1e21, [], {}, [1, "a"], {"k": [None]}, *NAMES]
ANNOTATIONS = {"title": "T", "description": 'say "é"', "default": {"pattern": 1}, "examples": []}


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.definitions = {}

    def some_of(self, keywords):
        return {name: value for name, value in keywords.items() if self.random.random() < 0.6}

    def string(self, _):
        least = self.random.randrange(4)
        most = least + self.random.randrange(8)
        return {"type": "string", "maxLength": most} | self.some_of({"minLength": least})

    def number(self, _):
        kind = self.random.choice(["integer", "number"])
        scale = 10 ** self.random.randint(0 if kind == "integer" else -6, 12)
        least = self.random.uniform(-9, 9) * scale
        most = least + self.random.uniform(3, 9) * scale / self.random.choice([1, max(scale, 1)])
        if scale >= 1 and self.random.random() < 0.5:
            least, most = round(least), round(most)
        return {"type": kind} | self.some_of(
            {
                self.random.choice(["minimum", "exclusiveMinimum"]): least,
                self.random.choice(["maximum", "exclusiveMaximum"]): most,
            }
        )

    def simple(self, _):
        return self.random.choice(
            [
                {"type": "boolean"},
                {"type": "null"},
                {"const": self.random.choice(CONSTANTS)},
                {"enum": self.random.sample(CONSTANTS, 4)},
                {"enum": [7, "no", "too long", 2.5], "type": ["integer", "string"], "maxLength": 2},
                {"type": ["null", "integer", "string"], "maxLength": 3, "minimum": 5},
                {"type": "string"},
                {},
            ]
        )

    def array(self, depth):
        least = self.random.randrange(3)
        bounds = {"minItems": least, "maxItems": least + self.random.randrange(3)}
        return {"type": "array", "items": self.schema(depth)} | self.some_of(bounds)

    def object(self, depth):
        names = self.random.sample(NAMES, self.random.randint(1, 4))
        properties = {name: self.schema(depth) for name in names}
        required = self.random.sample(names, self.random.randint(0, len(names)))
        if self.random.random() < 0.2:
            properties["again"] = self.random.choice([{"$ref": "#"}, False])
        extra = self.random.choice([False, False, False, True, self.schema(0)])
        optional = {"required": required, "additionalProperties": extra}
        return {"type": "object", "properties": properties} | self.some_of(optional)

    def any_of(self, depth):
        return {"anyOf": [self.schema(depth) for _ in range(self.random.randint(1, 3))]}

    def reference(self, depth):
        if not self.definitions or self.random.random() < 0.6:
            definition = self.schema(depth)
            self.definitions[f"d{len(self.definitions)}"] = definition
        return {"$ref": "#/$defs/" + self.random.choice(list(self.definitions))}

    def schema(self, depth):
        kinds = [self.string, self.number, self.simple]
        if depth > 0:
            kinds += [self.array, self.object, self.object, self.any_of, self.reference]
        schema = self.random.choice(kinds)(depth - 1)
        return schema | self.some_of(ANNOTATIONS) if self.random.random() < 0.2 else schema


def random_schema(seed):
    writer = Writer(seed)
    return writer.schema(3) | {"$defs": writer.definitions}
