"""Logits from both sides, and the distance between them."""

import numpy as np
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
