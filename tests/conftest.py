from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest

import linbai as lb
from linbai.algorithms.ours.vigilance import Doubts, Vigilance
from linbai.cli import main

matplotlib.use("agg")

FAULTS = Path(__file__).parent / "tables" / "faults"
DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """Published tables, which are not ours to distribute."""
    if not DATA.is_dir():
        pytest.skip("the published data sets are not beside this checkout")
    return DATA


@pytest.fixture(scope="session")
def rice(data):
    """With its formula taken as exact, as the outside values for it do."""
    formula = "yield ~ gen + C(nitro) + management"
    return lb.from_table(data / "gomez.splitsplit.txt", formula, goal="max", misfit="none")


@pytest.fixture
def pilot():
    """Three varieties by three doses, twice, with additive effects."""
    frame = pd.MultiIndex.from_product(
        [["R1", "R2"], ["Åsa", "Bea", "Cy"], [0.5, 1.5, 2.5]], names=["rep", "variety", "dose"]
    ).to_frame(index=False)
    noise = np.random.default_rng(0).normal(0, 0.5, len(frame))
    effect = frame.variety.map({"Åsa": 0.0, "Bea": 2.0, "Cy": 1.0})
    return frame.assign(y=(10 + effect + 0.8 * frame.dose + noise).round(2))


@pytest.fixture
def study(pilot):
    return lb.from_table(pilot, "y ~ variety + dose", goal="max")


@pytest.fixture
def no_second_opinion(monkeypatch):
    """Leave TrackConfidence with its proved test alone, so that nothing else can save it."""
    monkeypatch.setattr(Vigilance, "about", lambda self, answer, found: Doubts(answer))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return run


@pytest.fixture
def fault():
    """Read one of the small tables that are easy to get wrong."""

    def read(name, formula, **options):
        return lb.from_table(FAULTS / name, formula, **{"goal": "max"} | options)

    read.folder = FAULTS
    return read
