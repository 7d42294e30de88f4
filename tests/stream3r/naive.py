"""The trunk, the camera head and the rule of eviction, in plain doubles."""

import math
from dataclasses import dataclass, field

import numpy as np

SPECIALS = 5
HALF_LIFE_FRAMES = 64
erf = np.vectorize(math.erf)


@dataclass
class Rule:
    capacity: list  # Slots for each head, by layer.
    camera_slots: int
    policy: str = "default"
    ratio: float = 0
    window: int = 0
    special_tokens: int = 0


@dataclass(eq=False)
class Slot:
    frame: int
    token: int
    key: np.ndarray
    value: np.ndarray
    novelty: float
    attention: float = 0
    exposure: float = 0


@dataclass
class Head:
    slots: list = field(default_factory=list)
    usual_key: np.ndarray = 0
    keys_seen: int = 0
    chosen: int = 0  # Evicted, other than by the window.

    def novelty(self, key):
        self.keys_seen += 1
        unit = key / np.linalg.norm(key)
        self.usual_key += (unit - self.usual_key) / min(self.keys_seen, 4096)
        return 1 - unit @ self.usual_key / np.linalg.norm(self.usual_key)


def standardized(x, epsilon):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)


def gelu(x):
    return x * (1 + erf(x / math.sqrt(2))) / 2


def softmax_weights(queries, keys):
    weights = np.exp(queries @ keys.T / math.sqrt(keys.shape[-1]))
    return weights / weights.sum(-1, keepdims=True)


def turned(x, places):
    """Each half of a head turns with one coordinate."""
    quarter = x.shape[-1] // 4
    halves = x.reshape(len(x), 2, 2, quarter)
    angles = places[:, :, None] * 100 ** (-np.arange(quarter) / quarter)
    pairs = (halves[:, :, 0] + 1j * halves[:, :, 1]) * np.exp(1j * angles)
    return np.stack([pairs.real, pairs.imag], 2).reshape(x.shape)


class Stream:
    """Rounding may swap two slots of nearly equal worth, after which two streams would drift apart.
    So this one is told what the runtime kept, holds that to the rule, and goes on from it."""

    def __init__(self, weights, config, rule):
        self.weights = {name: values.astype(np.float64) for name, values in weights.items()}
        self.rule = rule
        self.head_size = len(weights["aggregator.frame_blocks.0.attn.q_norm.weight"])
        self.camera_heads = config["camera_heads"]
        self.heads = {}
        self.camera_cache = {}
        self.frame = 0
        self.evictions = self.swaps = 0

    def linear(self, name, x):
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def norm(self, name, x):
        return standardized(x, 1e-5) * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def mlp(self, name, x):
        return self.linear(f"{name}.fc2", gelu(self.linear(f"{name}.fc1", x)))

    def block(self, name, x, heads, attend):
        projected = self.linear(f"{name}.attn.qkv", self.norm(f"{name}.norm1", x))
        by_head = projected.reshape(len(x), 3, heads, -1).transpose(2, 1, 0, 3)
        mixed = np.hstack([attend(name, head, *rows) for head, rows in enumerate(by_head)])
        x = x + self.weights[f"{name}.ls1.gamma"] * self.linear(f"{name}.attn.proj", mixed)
        fed = self.mlp(f"{name}.mlp", self.norm(f"{name}.norm2", x))
        return x + self.weights[f"{name}.ls2.gamma"] * fed

    def watch(self, features, held):
        """Returns the pose. `held` has a row of layer, head and position for each slot kept."""
        rows, columns, width = features.shape
        self.places = np.vstack(
            [np.zeros((SPECIALS, 2)), 1 + np.argwhere(np.ones((rows, columns)))]
        )
        self.held = held
        specials = [
            self.weights[f"aggregator.{kind}_token"][0, min(self.frame, 1)]
            for kind in ("camera", "register")
        ]
        x = np.vstack([*specials, features.reshape(-1, width)])
        heads = width // self.head_size
        for layer in range(len(self.rule.capacity)):
            within = self.block(f"aggregator.frame_blocks.{layer}", x, heads, self.attend_within)
            x = self.block(f"aggregator.global_blocks.{layer}", within, heads, self.attend_across)
        pose = self.find_pose(np.hstack([within[:1], x[:1]]))
        self.frame += 1
        return pose

    def attend_within(self, name, _, queries, keys, values):
        queries = turned(self.norm(f"{name}.attn.q_norm", queries), self.places)
        keys = turned(self.norm(f"{name}.attn.k_norm", keys), self.places)
        return softmax_weights(queries, keys) @ values

    def attend_across(self, name, index, queries, keys, values):
        layer = int(name.rsplit(".", 1)[1])
        head = self.heads.setdefault((layer, index), Head())
        queries = turned(self.norm(f"{name}.attn.q_norm", queries), self.places)
        keys = self.norm(f"{name}.attn.k_norm", keys)
        new = [
            Slot(self.frame, token, key, values[token], head.novelty(keys[token]))
            for token, key in enumerate(turned(keys, self.places))
        ]
        seen = head.slots + new
        weights = softmax_weights(queries, np.array([slot.key for slot in seen]))
        for slot, column in zip(seen, weights.T, strict=True):
            is_max = self.rule.policy == "max"
            slot.attention = (
                max(slot.attention, column.max()) if is_max else slot.attention + column.sum()
            )
            slot.exposure += 1

        kept = set(self.held[(self.held[:, 0] == layer) & (self.held[:, 1] == index), 2])
        self.make_room(head, self.rule.capacity[layer], len(new), kept)
        head.slots += new
        assert {slot.frame * len(new) + slot.token for slot in head.slots} == kept
        if (self.frame + 1) % HALF_LIFE_FRAMES == 0 and self.rule.policy != "max":
            for slot in head.slots:
                slot.attention /= 2
                slot.exposure /= 2
        return weights @ np.array([slot.value for slot in seen])

    def worth(self, slot, slack=0):
        """With slack, the most or the least that the runtime's rounding could make of it."""
        attention = slot.attention * (1 + 0.01 * slack)
        novelty = max(slot.novelty + slack / 256, 0)
        return {
            "default": attention / slot.exposure * novelty,
            "mean": attention / slot.exposure,
            "sum": attention,
            "max": attention,
            "window": 0,
        }[self.rule.policy]

    def make_room(self, head, capacity, tokens, kept):
        rule = self.rule
        protected_frames = (
            min(rule.special_tokens or capacity // 6, capacity - 2 * tokens) // SPECIALS
        )

        def is_kept(slot):
            return slot.frame * tokens + slot.token in kept

        def evict(count):
            candidates = [
                slot
                for slot in head.slots
                if slot.frame > 0
                and (slot.token >= SPECIALS or self.frame - slot.frame > protected_frames)
            ]

            def least(rank):
                return sorted(candidates, key=lambda slot: (rank(slot), slot.frame, slot.token))[
                    : max(count, 0)
                ]

            leaving = least(lambda slot: self.worth(slot, 1 if is_kept(slot) else -1))
            self.evictions += len(leaving)
            self.swaps += len(set(leaving) - set(least(self.worth)))
            head.slots = [slot for slot in head.slots if slot not in leaving]
            head.chosen += len(leaving)

        evict(math.floor(rule.ratio * max(self.frame - 1, 0) * (tokens - SPECIALS)) - head.chosen)
        if rule.window:
            head.slots = [
                s for s in head.slots if s.frame == 0 or self.frame - s.frame < rule.window
            ]
        evict(len(head.slots) + tokens - capacity)

    def find_pose(self, token):
        token = self.norm("camera_head.token_norm", token)
        pose = None
        for iteration in range(4):

            def attend(name, head, query, key, value, iteration=iteration):
                cache = self.camera_cache.setdefault((iteration, name, head), [])
                cache.append((key[0], value[0]))
                if len(cache) > self.rule.camera_slots:
                    del cache[1]
                keys, values = map(np.array, zip(*cache, strict=True))
                return softmax_weights(query, keys) @ values

            given = self.weights["camera_head.empty_pose_tokens"][0] if pose is None else pose
            x = self.linear("camera_head.embed_pose", given)
            x = self.linear("camera_head.poseLN_modulation.1", x / (1 + np.exp(-x)))
            shift, scale, gate = np.split(x, 3, axis=-1)
            x = gate * (standardized(token, 1e-6) * (1 + scale) + shift) + token
            for index in range(4):
                x = self.block(f"camera_head.trunk.{index}", x, self.camera_heads, attend)
            step = self.mlp("camera_head.pose_branch", self.norm("camera_head.trunk_norm", x))
            pose = step if pose is None else pose + step
        return np.concatenate([pose[0, :7], np.maximum(pose[0, 7:], 0)])
