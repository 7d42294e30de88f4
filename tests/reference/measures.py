"""Logits from both sides, and the distance between them."""

import numpy as np
import pytest
import torch


def thimble_logits(thimble, model, ids, *flags, first=0):
    dump = thimble.logits(model, ids, "--from", first, *flags)
    return torch.from_numpy(np.frombuffer(dump, "<f4").reshape(len(ids) - first, -1).copy())


@torch.no_grad()
def reference_logits(model, ids, first=0):
    return model(torch.tensor([ids]), logits_to_keep=len(ids) - first).logits[0]


def mean_kl(reference, logits):
    p, q = reference.double().log_softmax(-1), logits.double().log_softmax(-1)
    return (p.exp() * (p - q)).sum(-1).mean().item()


def distance(thimble, path, model, ids, first=0):
    logits = thimble_logits(thimble, path, ids, "--cache-type", "fp16", first=first)
    return mean_kl(reference_logits(model, ids, first), logits)


def assert_same_ids(ours, theirs, reference):
    """pytest's own comparison of such long lists takes minutes."""
    if ours != theirs:
        pairs = enumerate(zip([*ours, None], [*theirs, None], strict=False))
        at = next(i for i, (a, b) in pairs if a != b)
        near = slice(max(at - 3, 0), at + 4)
        pytest.fail(
            f"{ours[near]} != {theirs[near]}, or {[*map(reference.id_to_token, theirs[near])]}"
        )
