import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
import xarray as xr
from threadpoolctl import threadpool_info

import linbai as lb
from linbai import algorithms as alg

SOARE = lb.instances.soare(3, 0.3)


def test_an_interrupted_sweep_resumes_without_repeating_work(tmp_path):
    path, calls, allowed = tmp_path / "sweep.jsonl", [], 25

    def instance(rng):
        calls.append(1)
        if len(calls) > allowed:
            raise KeyboardInterrupt
        return SOARE

    def run(**options):
        return lb.sweep(instance, {"gse": alg.GSE(50)}, trials=40, **options)

    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=path, rng=3)
    path.write_bytes(path.read_bytes() + b'{"cell": 0, "fir')
    calls, allowed = [], 1000
    resumed = run(checkpoint=path)  # the seed comes from the file
    assert len(calls) == 1 + 40 - 24
    xr.testing.assert_identical(resumed, run(rng=3))
    xr.testing.assert_identical(resumed, run(checkpoint=path))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"trials": 5}, "trials"),
        ({"rng": 2}, "seed"),
        ({"question": lb.questions.Best(0.1)}, "questions"),
        ({"horizon": 99}, "horizons"),
        ({"algorithms": {"gse": alg.GSE(51)}}, "algorithms"),
        ({"instances": lb.instances.soare(3, 0.31)}, "instances"),
        ({"rewards": lambda arm, count, rng: rng.random(count)}, "rewards"),
    ],
)
def test_a_checkpoint_from_other_settings_is_refused(tmp_path, change, named):
    path = tmp_path / "sweep.jsonl"
    settings = {
        "instances": SOARE,
        "algorithms": {"gse": alg.GSE(50)},
        "trials": 4,
        "rng": 1,
        "checkpoint": path,
    }
    lb.sweep(**settings)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"different settings.*{named}"):
        lb.sweep(**settings | change)
    assert path.read_bytes() == before


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_though_a_worker_dies(tmp_path):
    distributed = pytest.importorskip("distributed")
    marker, home = str(tmp_path / "killed"), os.getpid()

    @dataclass(frozen=True)
    class Saboteur:
        def run(self, problem, context):
            blas = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
            assert {pool["num_threads"] for pool in blas} == {1}
            if context.rng.random() < 0.2 and os.getpid() != home and not os.path.exists(marker):
                Path(marker).touch()
                os.kill(os.getpid(), signal.SIGKILL)
            yield from lb.algorithms.GSE(50).run(problem, context)

    Saboteur.__module__ = "__main__"  # so that it travels by value

    def run(**options):
        return lb.sweep(
            SOARE,
            {"it": Saboteur(), "rage": alg.RAGE(0.1)},
            trials=30,
            rng=0,
            solver="newton",
            **options,
        )

    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=tmp_path,
    ) as cluster:
        remote = run(scheduler=cluster.scheduler_address)
    assert os.path.exists(marker)
    xr.testing.assert_identical(remote, run())


def test_a_refused_sweep_leaves_no_checkpoint(tmp_path):
    with pytest.raises(alg.BudgetTooSmallError):
        lb.sweep(
            SOARE, {"a": alg.GSE(50), "b": alg.GSE(2)}, trials=4, checkpoint=tmp_path / "s.jsonl"
        )
    assert not (tmp_path / "s.jsonl").exists()
