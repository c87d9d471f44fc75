"""What a release saved and offered, and the calls that produced it.

To record a release, run this file with that release's code on the path:

    PYTHONPATH=CHECKOUT python tests/support/released.py tests/released/COMMIT

A recorded folder is never regenerated.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import pickle
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from lineup import RELEASED, TwoDesigns, outcomes

import linbai as lb
from linbai import algorithms as alg
from linbai.cli import app, main

# No two arms are alike, so that each design is unique and every machine makes the same runs.
GENERIC = lb.Instance(
    [[1, 0.1, 0], [0.05, 0.9, 0.2], [0.1, -0.3, 1.1], [0.6, 0.5, 0.1]], [0.5, 0.3, 0.4]
)
INDEPENDENT = lb.Problem(np.eye(5))
PILOT = pd.DataFrame(
    {
        "variety": list("AAABBB") * 2,
        "dose": [0, 5, 10] * 4,
        "y": [4.1, 5.3, 5.8, 4.4, 6.1, 6.6, 3.6, 4.7, 6.3, 5.0, 5.2, 7.1],
    }
)


@dataclasses.dataclass(frozen=True)
class Wrapper:
    """A user's algorithm that holds a built-in one among its settings."""

    inner: object

    def run(self, problem, context):
        yield from self.inner.run(problem, context)


@dataclasses.dataclass(frozen=True)
class Builder:
    """A user's algorithm that builds a built-in one as it runs."""

    def run(self, problem, context):
        yield from alg.LinGapE(0.05).run(problem, context)


OWN = {"TwoDesigns": TwoDesigns(30), "Wrapper": Wrapper(alg.GSE(60))}


def tell_noisy(experiment, runs):
    experiment.tell(runs.index, outcomes(runs, GENERIC))


def tell_ones(experiment, runs):
    experiment.tell(runs.index, np.ones(len(runs)))


def tell_without_arm_0(experiment, runs):
    experiment.fail(runs.index[runs.arm == 0])
    made = runs[runs.arm > 0]
    experiment.tell(made.index, -10.0 * made.arm)


def journals():
    """Each journal's problem, algorithm, results, and the whole batches told before it was left."""
    return {
        **{
            name: (GENERIC.problem, algorithm, tell_noisy, 1)
            for name, algorithm in (RELEASED | OWN).items()
        },
        "tied-TrackBudget": (INDEPENDENT, alg.TrackBudget(101, batches=1), tell_ones, 0),
        "tied-Builder": (INDEPENDENT, Builder(), tell_ones, 3),
        "failed-GSE": (INDEPENDENT, alg.GSE(60), tell_without_arm_0, 0),
        "failed-Static": (INDEPENDENT, alg.Static(20), tell_without_arm_0, 0),
        "failed-Static-finished": (INDEPENDENT, alg.Static(20), tell_without_arm_0, None),
    }


def go_on(experiment, tell, batches=4):
    """Tell some batches, and return what the experiment has asked for and concluded."""
    for _ in range(batches):
        if len(runs := experiment.ask()):
            tell(experiment, runs)
    runs = experiment.observations()
    return {
        "pulls": pd.crosstab(runs.batch, runs.arm).to_numpy().tolist(),
        "done": experiment.done,
        "recommendation": experiment.recommendation,
    }


def sweeps():
    """The arguments of each checkpointed sweep."""
    study = lb.from_table(PILOT, "y ~ variety + dose", goal="max")
    common = {"trials": 4, "rng": 5, "solver": "newton"}
    return {
        "everyone": {"instances": GENERIC, "algorithms": RELEASED | OWN, "horizon": 5000, **common},
        "tied": {
            "instances": lb.Instance(np.eye(5), [1] * 5),
            "algorithms": {"it": alg.TrackBudget(101, batches=1)},
            "rewards": "bernoulli",
            **common,
            "trials": 20,
        },
        "polynomial": {
            "instances": lb.from_table(PILOT[1:], "y ~ variety + poly(dose, 2)", goal="max"),
            "algorithms": {"it": alg.Static(12, design="uniform")},
            **common,
        },
        "study": {
            "instances": study,
            "algorithms": {"it": alg.Static(8, design=[2, 0, 2, 2, 0, 2])},
            **common,
        },
    }


EPS_COMMAND = (
    *("simulate", "--example", "standard-basis", "--eps", "0.15", "--trials", "10", "--json"),
    *("-a", "Static(40)", "-a", "TrackBudget(40)", "--checkpoint"),
)


def results():
    """One of each result that pickles."""
    study = lb.from_table(PILOT, "y ~ variety + dose", goal="max")
    raced = lb.simulate(GENERIC, {"it": alg.Static(20)}, trials=5, rng=0)
    return {
        "algorithms": RELEASED,
        "instance": GENERIC,
        "design": lb.rho_star(GENERIC),
        "plan": lb.plan(lb.instances.standard_basis([1, 0]), eps=0.5, confidence=0.7, rng=0),
        "replay": study.replay(),
        "run": lb.run(GENERIC, alg.GSE(20), rng=0),
        "summary": lb.summarize(raced),
    }


def printed(*arguments):
    """What a command prints as JSON."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main([str(argument) for argument in arguments])
    return json.loads(out.getvalue())


def interface(folder):
    """Every public name, argument, flag and JSON key, one to a line."""
    found = set()

    def add(path, member):
        found.add(path)
        with contextlib.suppress(TypeError, ValueError):
            for at, argument in enumerate(inspect.signature(member).parameters.values()):
                place = "" if argument.kind >= argument.KEYWORD_ONLY else f" at {at}"
                if not argument.name.startswith("_"):
                    found.add(f"{path}({argument.name}{place})")

    for name in lb.__all__:
        member = getattr(lb, name)
        members = {name: member}
        if inspect.ismodule(member):
            members = {f"{name}.{inner}": getattr(member, inner) for inner in member.__all__}
        for path, member in members.items():
            add(path, member)
            if inspect.isclass(member) and not issubclass(member, BaseException):
                for inner in dir(member):
                    if not inner.startswith("_"):
                        add(f"{path}.{inner}", getattr(member, inner))

    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            found.update(f"linbai {name} {flag}" for flag in option.opts + option.secondary_opts)

    def keys(path, value):
        for key, inner in value.items() if isinstance(value, dict) else ():
            found.add(f"{path}.{key}")
            keys(f"{path}.{key}", inner)
        for inner in value[:1] if isinstance(value, list) else ():
            keys(path, inner)

    journal, sheet, example = folder / "trial.jsonl", folder / "sheet.csv", ("--example", "soare")
    for arguments in [
        ("plan", "--example", "stackloss", "--no-estimates"),
        ("complexity", *example),
        ("design", *example, "--runs", 20),
        ("verify", "--claim", "eq21", "--examples", 1),
        ("simulate", *example, "--budget", 20, "--trials", 2),
        ("reproduce", "doubling", "--trials", 1, "--jobs", 1, "-o", folder),
        ("start", journal, *example, "--budget", 20),
        ("next", journal, "-o", sheet),
        ("record", journal, sheet),
        ("status", journal),
    ]:
        if arguments[0] == "record":
            pd.read_csv(sheet).assign(outcome=1).to_csv(sheet, index=False)
        keys(f"linbai {arguments[0]} --json ", printed(*arguments, "--json"))
    return sorted(found)


def _halve(path):
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[: 1 + len(lines) // 2]))


def record(folder, scratch):
    for kind in ("journals", "checkpoints"):
        (folder / kind).mkdir(parents=True)
    endings = {}
    for name, (problem, algorithm, tell, batches) in journals().items():
        experiment = lb.Experiment.create(scratch / f"{name}.jsonl", problem, algorithm, rng=0)
        go_on(experiment, tell, 9 if batches is None else 0)
        if batches is not None:
            trial = lb.Experiment.open(
                shutil.copy(experiment.path, scratch / "probe.jsonl"), algorithm=algorithm
            )
            if not go_on(trial, tell, batches)["done"]:
                go_on(experiment, tell, batches)
            runs = experiment.ask()
            tell(experiment, runs.iloc[: len(runs) // 2])
        shutil.copy(experiment.path, folder / "journals")
        endings[name] = go_on(experiment, tell)
    lines = (f"{json.dumps(name)}: {json.dumps(ending)}" for name, ending in endings.items())
    (folder / "journals" / "endings.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    for name, arguments in sweeps().items():
        lb.sweep(**arguments, checkpoint=scratch / f"{name}.jsonl").to_netcdf(
            folder / "checkpoints" / f"{name}.nc"
        )
        _halve(Path(shutil.copy(scratch / f"{name}.jsonl", folder / "checkpoints")))
    table = printed(*EPS_COMMAND, scratch / "eps.jsonl")
    (folder / "checkpoints" / "eps.json").write_text(json.dumps(table) + "\n")
    _halve(Path(shutil.copy(scratch / "eps.jsonl", folder / "checkpoints")))

    (folder / "results.pickle").write_bytes(pickle.dumps(results()))
    (folder / "interface.txt").write_text("\n".join(interface(scratch)) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary:
        record(Path(sys.argv[1]), Path(temporary))
