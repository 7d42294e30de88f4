"""The flags for the presence and frequency penalties and for the logit bias."""

import pytest

RUN = ["-p", "Hello", "--temp", 0, "-n", 24]


def test_a_bias_forces_or_bans_a_token_and_the_penalties_wear_it_down(thimble, model):
    def tokens(*flags):
        return thimble.json("run", model, *RUN, *flags)["tokens"]

    first = tokens()[0]
    assert first not in tokens("--logit-bias", f"{first}-inf")
    both = ["--logit-bias", "70+100", "--logit-bias", "71+80"]
    assert set(tokens(*both)) == {70}
    assert 71 not in tokens(*both, "--presence-penalty", 2)
    assert tokens("--presence-penalty", -2) != tokens()
    assert set(tokens(*both, "--frequency-penalty", 2)) == {70, 71}


@pytest.mark.parametrize("bias", ["7", "+1", "7+", "7+inf", "7-101", "a+1", "300+1"])
def test_a_faulty_bias_is_refused(thimble, model, bias):
    assert "--logit-bias" in thimble.error("run", model, *RUN, "--logit-bias", bias, status=2)
