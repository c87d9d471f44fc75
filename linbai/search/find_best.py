"""The whole search in one call."""

import inspect
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from linbai.live.experiment import Experiment
from linbai.live.header import Search
from linbai.live.status import Status
from linbai.protocol import Algorithm
from linbai.search.calls import Evaluator
from linbai.search.meter import meter
from linbai.search.methods import checked_budget, for_a_budget, for_a_confidence
from linbai.search.naming import digest, text_of
from linbai.search.runner import Runner
from linbai.search.space import Space
from linbai.studies.costs import Cost
from linbai.studies.study import limits_of, posed
from linbai.support import codec
from linbai.support.seeds import Rng, as_seed
from linbai.support.text import amount, in_words, paragraph
from theory import Question, asked

_USUAL_CONFIDENCE = 0.95


def find_best(
    evaluate: Callable[..., Any],
    settings: Mapping[str, Iterable[Any]] | pd.DataFrame,
    formula: str = "~ .",
    *,
    goal: str,
    budget: float | None = None,
    confidence: float | None = None,
    eps: float | None = None,
    question: Question | None = None,
    items: Iterable[Any] | None = None,
    cost: Cost | None = None,
    require: str | Sequence[str] | None = None,
    require_eps: float | Mapping[str, float] | None = None,
    family: str | Mapping[str, str | None] | None = None,
    journal: str | PathLike[str] | None = None,
    n_jobs: int = 1,
    rng: Rng = None,
    progress: bool = False,
) -> Status:
    """Search the settings by calling ``evaluate``, and return the pick. See docs/find-best.md.

    Parameters
    ----------
    evaluate : callable
        ``evaluate(setting)`` or, with ``items``, ``evaluate(setting, item)``. The setting is a
        dict. It returns a number, or a dict of outcomes. An exception is a failed run, which is
        still paid for.
    settings : dict or DataFrame
        Each factor's levels, for every combination of them, or else a row for each setting.
    formula : str
        As in `from_table`. Its left side names the outcome to use, if there are several.
        It need not be right: it guides the search, and no confidence rests on it.
    goal : {"max", "min"}
    budget : float, optional
        The most calls or, with ``cost``, what may be spent. Alone, it gives no guarantee.
    confidence : float, optional
        Stop once the answer is right with this probability. Any ``budget`` is then a cap. With
        ``eps`` and no budget, it is 0.95.
    eps : float, optional
        The shortfall that counts as right. With a confidence, give one unless no tie is possible.
    question : one of `linbai.questions`, optional
        Another question than the best.
    items : iterable, optional
        Test cases that all settings share, such as questions or seeds. Their own effects are set
        aside, and no setting is scored twice on one. A DataFrame's rows are passed as dicts.
    cost : str, array_like or callable, optional
        What one call costs at each setting, as in `from_table`.
    require, require_eps : optional
        Limits on other outcomes, such as ``"latency <= 200"``, as in `from_table`. ``evaluate``
        then returns a dict.
    family : {"binomial", "poisson"}, optional
        Each call returns 0 or 1, or else a count. It is for the main outcome, unless it is a
        mapping from each outcome to its own.
    journal : path, optional
        Every call is saved here as it ends. If the file exists, the search resumes from it.
    n_jobs : int
        The calls to make at a time, in threads; −1 for one on each core.
    rng : int or numpy.random.Generator, optional
        A journal that is resumed keeps its own.
    progress : bool
        Show a progress bar on standard error.

    Returns
    -------
    Status
        Its ``setting`` is the pick, as ``evaluate`` gets it. With a confidence, ``promise_met``
        says whether that was reached.

    Raises
    ------
    RuntimeError
        If ``evaluate`` keeps failing. Its last exception is the cause.

    Examples
    --------
    >>> def evaluate(setting):
    ...     return (setting["solver"] == "newton") - abs(setting["depth"] - 4)
    >>> levels = {"solver": ["newton", "simplex"], "depth": [2, 4, 8]}
    >>> find_best(evaluate, levels, goal="max", budget=20, rng=0).setting
    {'solver': 'newton', 'depth': 4}
    """
    space, seed = (
        Space.of(settings, formula, goal, cost, family, require, require_eps),
        as_seed(rng),
    )
    evaluator = Evaluator(evaluate, space, cases := _as_items(items))
    _check_signature(evaluate, has_items=cases is not None)
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or not n_jobs:
        raise ValueError(f"n_jobs must be a number of calls at a time, or -1, not {n_jobs!r}.")
    workers = int(n_jobs) if n_jobs > 0 else max(joblib.cpu_count() + 1 + int(n_jobs), 1)

    study, count, question = space.study, cases and len(cases), asked(question, eps)
    posed(question, study)
    budget = checked_budget(budget, study)
    if confidence is None and budget is None and question.eps:
        confidence = _USUAL_CONFIDENCE
    if confidence is not None:
        method = for_a_confidence(confidence, question, count or None)
    elif budget is not None:
        method = for_a_budget(budget, study, question, count or None)
    else:
        raise ValueError("Say when to stop: give a budget, or a confidence with an eps.")
    arguments = {
        "settings": space.settings,
        "formula": "".join(formula.split()),
        "goal": goal,
        "budget": budget if confidence is None else None,  # a cap may change
        "confidence": confidence,
        "eps or question": codec.plain(question),
        "items": cases,
        "cost": study.costs,
        "family": study.problem.family,
    }
    arguments |= {"limits": [limit for limit, _ in limits_of(study)]} if study.required else {}
    order = None if cases is None else np.random.default_rng(seed).permutation(len(cases)).tolist()
    search = Search({name: digest(value) for name, value in arguments.items()}, order)

    with tempfile.TemporaryDirectory(prefix="linbai-") as folder:
        path = Path(folder, "search.jsonl") if journal is None else Path(journal)
        if path.exists():
            experiment = _resumed(path, search, method)
        else:
            experiment = Experiment.create(path, study, method, rng=seed, _search=search)
        runner = Runner(experiment, evaluator, budget, is_kept=journal is not None)
        with meter(budget, has_costs=study.costs is not None, show=progress) as report:
            runner.run(workers, report)
        status = experiment.status()
    return _as_returned(status, space, runner, budget, is_kept=journal is not None)


def _as_items(items: Any) -> list[Any] | None:
    if items is None:
        return None
    if isinstance(items, pd.DataFrame):
        items = items.to_dict("records")
    elif isinstance(items, Set):  # whose order differs from process to process
        items = sorted(items, key=text_of)
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise ValueError(f"items must list the test cases, such as range(100), not {items!r:.100}.")
    if not (cases := list(items)):
        raise ValueError("items is empty. List the test cases, or leave it out.")
    return cases


def _check_signature(evaluate: Any, *, has_items: bool) -> None:
    """Otherwise this slip would pass for a run of failures."""
    arguments = ["setting", "item"] if has_items else ["setting"]
    try:
        inspect.signature(evaluate).bind(*arguments)
    except ValueError:  # compiled code may have no signature
        return
    except TypeError as error:
        raise ValueError(
            f"{'With' if has_items else 'Without'} items, evaluate must be a function that can be "
            f"called as evaluate({', '.join(arguments)}), where the setting is a dict: {error}."
        ) from None


def _resumed(path: Path, search: Search, method: Algorithm) -> Experiment:
    saved = Experiment.open(path)._search()
    names = search.arguments | (saved.arguments if saved else {})
    if saved is None:
        fault = "of an experiment that find_best did not start"
    elif other := [n for n in names if saved.arguments.get(n) != search.arguments.get(n)]:
        fault = f"of another search, which differs in its {in_words(other)}"
    else:
        return Experiment.open(path, algorithm=method)
    raise ValueError(
        f"{path} is the journal {fault}. It is unchanged. Give the same arguments to resume a "
        "search, or another journal to start one."
    )


def _as_returned(
    status: Status, space: Space, runner: Runner, budget: float | None, *, is_kept: bool
) -> Status:
    """In the terms of the call: the user's own values, the cause of failures, and any cap."""
    if status.recommendation is not None:
        status = replace(status, setting=dict(space.settings[status.recommendation]))
    if not status.done:
        assert budget is not None
        reason = f"Stopped: the budget of {amount(budget)} ran out before the confidence was "
        reason += "reached, so the answer has no guarantee."
        reason += " Call find_best again with a larger budget to go on." if is_kept else ""
        status = replace(status, reason=reason, promise_met=False, _next_step="")
        status = replace(status, done=True, waiting=0, budget_left=0)
        status = replace(status, cost=status.cost and runner.spent)  # of the calls that were made
    findings = (*status._findings, paragraph(runner.last_failure))
    return replace(status, _findings=findings, _next_step=status._next_step if is_kept else "")
