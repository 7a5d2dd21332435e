"""Finding a metric by its name."""

import difflib
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, TypeAlias

from riskcert import metrics
from riskcert.core.errors import InputError
from riskcert.metrics.base import NAMED, Metric
from riskcert.metrics.losses import Loss
from riskcert.metrics.losses.function import FunctionLoss
from riskcert.metrics.mean_loss import MeanLoss

MetricLike: TypeAlias = str | Metric | Loss | Callable[[Any, Any], Any]


def as_metric(metric: MetricLike) -> Metric:
    """The metric that a name, a loss or a function stands for.

    Parameters
    ----------
    metric : str, Metric, Loss or callable
        A name such as "auc", "pinball:0.9" or a scorer's name from scikit-learn; or a function
        of the targets and the predictions that returns each row's loss.

    Returns
    -------
    Metric

    Examples
    --------
    >>> import riskcert as rc
    >>> rc.as_metric("mae").title
    'mean absolute error'
    """
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, Loss):
        return MeanLoss(metric)
    if isinstance(metric, type):
        raise InputError(f"Give an instance of {metric.__name__}, not the class itself.")
    if callable(metric):
        return MeanLoss(FunctionLoss(metric))
    name = str(metric).strip().lower()
    if name in NAMED:  # The files of the other metrics need not be imported.
        return NAMED[name].named(name, None)
    for pattern in sorted(known_names(), key=lambda each: (not each.islower(), -len(each))):
        start = re.sub("[A-Z]+$", "", pattern)
        rest = "[0-9.]+" if start[-1].isalpha() else ".*"  # As in "f2" and in "huber:2".
        if name == pattern or (start != pattern and re.fullmatch(re.escape(start) + rest, name)):
            return NAMED[pattern].named(pattern, None if name == pattern else name[len(start) :])
    close = difflib.get_close_matches(name, known_names(), 1, cutoff=0.5)
    raise InputError(
        f"Unknown metric {metric!r}." + "".join(f" Did you mean {each}?" for each in close),
        f"Choose from {', '.join(main_names())}; or in Python, give a function or a `Loss`.",
    )


@cache
def _import_all() -> None:
    """A metric registers its names when its file is imported."""
    for module in iter_modules(metrics.__path__):
        import_module(f"{metrics.__name__}.{module.name}")


def known_names() -> list[str]:
    _import_all()
    return list(NAMED)


def main_names() -> list[str]:
    """The names to list for a user, without scikit-learn's spellings."""
    theirs = re.compile("^neg_|^logistic|_(macro|micro|weighted)$")
    return sorted(name for name in known_names() if not theirs.search(name))
