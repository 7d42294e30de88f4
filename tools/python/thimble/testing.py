"""Checks of a memory budget, for pytest or any other runner.

def test_the_model_fits_the_board():
    thimble.testing.assert_fits("smol.thm", "88MiB", cache_tokens=1000)
"""

from contextlib import suppress
from typing import Any, Unpack, cast

from thimble._errors import BudgetError
from thimble._files import Plan, resolve, run_plan
from thimble._options import FilePath, ModelOptions, Size

__all__ = ["assert_fits", "assert_limits"]


def _plan_within(source: FilePath, options: ModelOptions, *more: object) -> Plan:
    __tracebackhide__ = True
    try:
        return run_plan(source, options, *more)
    except BudgetError as error:
        raise AssertionError(str(error)) from None


def assert_fits(source: FilePath, budget: Size, *, cache_tokens: int = 0, **options: Any) -> Plan:
    """Fails unless the model runs in the budget, with a KV cache of so many tokens or more.

    The options are those of `thimble.plan`. A model of the hub is downloaded only if its upper
    bound does not fit.
    """
    __tracebackhide__ = True
    if budget is None:
        raise TypeError("the budget is a size, such as '88MiB'")
    sized = cast(ModelOptions, options | {"budget": budget})
    with suppress(BudgetError):
        if (plan := run_plan(source, sized)).cache_tokens >= cache_tokens:
            return plan
    resolve(source)  # That may have been only an upper bound.
    plan = _plan_within(source, sized)
    if plan.cache_tokens < cache_tokens:
        raise AssertionError(
            f"{source}: a budget of {budget} holds {plan.cache_tokens} tokens, not {cache_tokens}"
        )
    return plan


def assert_limits(
    source: FilePath,
    limits: FilePath,
    *,
    workload: FilePath | None = None,
    **options: Unpack[ModelOptions],
) -> Plan:
    """Fails if a figure is over its limit, in a file from `thimble plan --write-limits`.

    With a `workload`, that text is run, and the peak resident memory is a figure too.
    """
    __tracebackhide__ = True
    run = () if workload is None else ("--workload", workload)
    return _plan_within(source, options, "--check", limits, *run)
