import ast
import copy
import inspect
import json
import subprocess
import sys
from fractions import Fraction as F

import numpy as np
import pytest
from proof_cases import FOLDER, KINDS

import linbai as lb
from linbai.questions import BeatsControl, Threshold, Top

SAVED = {name: FOLDER / "format-1" / f"{name}.json" for name in KINDS}
EACH = pytest.mark.parametrize("name", KINDS)


def document_of(name):
    return json.loads(SAVED[name].read_text())


@pytest.fixture
def check(tmp_path):
    def run(document):
        path = tmp_path / "proof.json"
        path.write_text(document if isinstance(document, str) else json.dumps(document))
        return lb.check_proof(path)

    return run


def numbers(value):
    if isinstance(value, list):
        return [numbers(each) for each in value]
    return np.inf if value is None else F(value) if isinstance(value, str) else value


def solved(document):
    """What the document states, by the floating-point code, which shares none with the checker."""
    own, limits = (
        {k: numbers(v) for k, v in document[part].items()} for part in ("instance", "limits")
    )
    quantity, arms, targets = document["quantity"], own["arms"], own.get("targets")
    if quantity == "minimax":
        return lb.minimax_design(arms, own["directions"])
    if quantity in ("D", "A", "E", "I", "G", "XY"):
        options = {key: limits.get(key) for key in ("costs", "caps")}
        options["made"] = limits.get("made", limits.get("made_rows"))
        if "constraints" in limits:
            options["constraints"] = limits["constraints"], limits["ceilings"]
        if options["made"] is not None and "made" in limits:
            options["made"] = np.array(options["made"]) / limits.get("budget", 1)
        elif options["made"] is not None:
            options["made"] = (
                np.array(options["made"], float) / float(limits.get("budget", 1)) ** 0.5
            )
        return lb.optimal_design(arms, quantity, targets=targets, solver="newton", **options)
    options = {"targets": targets, "noise_sd": own.get("noise_sd", 1)}
    if quantity == "iota_xy":
        return lb.iota_xy(lb.Problem(arms, **options), own["d"], subset=own.get("subset"))
    if quantity == "misspecification":
        return lb.misspecification(lb.Instance.from_means(arms, own["means"]), own["d"])
    if quantity == "rho_tilde":
        rows, best = np.array(arms)[:, : own["d"]], np.argmax(own["means"])
        leads = np.delete(rows[best] - rows, best, axis=0)
        gaps = np.maximum(leads @ own["fit"], own["eps"]) / own["noise_sd"]
        return lb.minimax_design(rows, leads / gaps[:, None])
    truth = lb.Instance(arms, own["theta"], **options)
    if quantity == "characteristic_time":
        (key,) = own.keys() & {"top", "level", "control"}
        kind = {"top": Top, "level": Threshold, "control": BeatsControl}[key]
        return lb.characteristic_time(truth, kind(own[key], own["eps"]), solver="newton")
    eps = {"eps": own["eps"]} if "eps" in own else {}
    return getattr(lb, quantity)(truth, own["d"], solver="newton", **eps)


def changes(value):
    """Each way to change one field, at any depth."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            without = copy.copy(value)
            del without[key]
            yield without
            for changed in changes(value[key]):
                other = copy.copy(value)
                other[key] = changed
                yield other
    elif isinstance(value, int):
        yield from (value + 1, value - 1)
    elif value is None:
        yield "1/10"
    elif value in QUANTITIES:
        yield from QUANTITIES - {value}
    elif value[-1].isdigit():
        number = F(value.split("-")[0] or value)
        yield from map(str, {number * F(3, 2), number / 2, -number, number + 1, F(0)} - {number})


QUANTITIES = {document_of(name)["quantity"] for name in KINDS}


@EACH
def test_a_saved_proof_is_still_accepted_and_agrees_with_floating_point(name):
    proof, design = lb.check_proof(SAVED[name]), KINDS[name]()
    assert (type(proof.lower), type(proof.upper)) == (F, F)
    assert design.lower_bound <= proof.upper
    assert proof.lower <= design.value
    assert proof.upper <= proof.lower * (1 + 1e-6)


@EACH
def test_a_new_proof_saves_and_checks(name, tmp_path):
    proof = KINDS[name]().prove()
    proof.save(tmp_path / "new.json")
    assert lb.check_proof(tmp_path / "new.json") == proof
    assert proof.document["instance"].keys() == document_of(name)["instance"].keys()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::linbai.RankWarning")
@EACH
def test_no_change_to_any_field_gets_a_false_claim_accepted(name, check):
    original, refused = document_of(name), 0
    for document in changes(original):
        try:
            proof = check(document)
        except ValueError:
            refused += 1
            continue
        truth = solved(document)
        assert proof.lower <= truth.value, document
        assert truth.lower_bound <= proof.upper, document
    assert refused > 20


@EACH
def test_a_bound_that_is_too_good_is_refused_even_with_other_evidence(name, check):
    """Beside a false claim, any evidence that is believed shows a hole in the checker."""
    original = document_of(name)
    lower, upper = F(original["lower"]), F(original["upper"])
    above, below = upper * F(101, 100), lower * F(99, 100)
    for ends, part in [((above, 2 * above), "duals"), ((0, below), "solution")]:
        for evidence in [original[part], *changes(original[part])]:
            with pytest.raises(ValueError, match=r'step "the (lower bound|upper bound|rank)"'):
                check(
                    original
                    | dict(zip(("lower", "upper"), map(str, ends), strict=True))
                    | {part: evidence}
                )


def test_a_direction_cannot_count_twice_in_a_sum(check):
    document = lb.optimal_design(np.eye(2), "A").prove().document
    (dual,) = document["duals"]
    twice = {key: value * 2 for key, value in dual.items()}
    with pytest.raises(ValueError, match="repeated"):
        check(document | {"lower": "8", "upper": "8", "duals": [twice]})


def test_every_right_answer_needs_its_own_dual(check):
    document = document_of("best_within_eps")
    assert len(document["duals"]) == 2
    with pytest.raises(ValueError, match="the lower bound"):
        check(document | {"duals": document["duals"][:1]})


@pytest.mark.parametrize(
    ("damage", "step"),
    [
        (lambda text: "", "reading the file"),
        (lambda text: text[: len(text) // 2], "reading the file"),
        (lambda text: "[1, 2]", "reading the file"),
        (lambda text: "[" * 100_000, "reading the file"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "reading the file"),
        (lambda text: text.replace('"lower"', '"note": "ρ* is 7", "lower"'), "reading the file"),
        (lambda text: text.replace('"lower"', '"lower": "99", "lower"'), "reading the file"),
        (lambda text: text.replace('"1/3"', '"1e999999999"'), "the instance"),
        (lambda text: text.replace('"1/3"', '"1/0"'), "the instance"),
        (lambda text: text.replace('"1/3"', "0.333"), "the instance"),
        (lambda text: text.replace('"eps"', '"best": 1, "eps"'), "the instance"),
        (lambda text: text.replace('"rho_star"', '"rho"'), "the instance"),
        (lambda text: text.replace('"solution": [', '"solution": ["0",'), "the upper bound"),
        (lambda text: text.replace('"vectors"', '"arrows"'), "the lower bound"),
    ],
)
def test_a_damaged_proof_names_the_step_that_fails(damage, step, check):
    with pytest.raises(ValueError, match=f'fails at the step "{step}"'):
        check(damage(SAVED["rho_star"].read_text()).encode("ascii", "ignore").decode())


def test_the_checker_stands_alone(tmp_path):
    lb.Proof.save_checker(script := tmp_path / "referee.py")
    tree = ast.parse(script.read_text(encoding="utf-8"))
    imported = [
        getattr(node, "module", None) or node.names[0].name
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    assert {name.split(".")[0] for name in imported} <= sys.stdlib_module_names
    assert inspect.getsource(lb.check_proof) in script.read_text(encoding="utf-8")

    def run(*files):
        return subprocess.run(
            [sys.executable, "-I", "-S", script, *files], capture_output=True, text=True
        )

    assert run(*SAVED.values()).stdout.count("Proved:") == len(SAVED)
    (tmp_path / "bad.json").write_text(
        json.dumps(document_of("rank") | {"lower": "3", "upper": "3"})
    )
    refusal = run(tmp_path / "bad.json")
    assert (refusal.returncode, refusal.stdout) == (1, "")
    assert "the rank, which is 2" in refusal.stderr


def test_the_commands_make_and_check_a_proof(cli, tmp_path):
    (tmp_path / "pair.json").write_text('{"arms": [[1, 0], [0, 1]], "theta": [1, 0]}')
    made = cli(
        "design",
        "--instance",
        "pair.json",
        "--criterion",
        "rho",
        "--costs",
        "1,4",
        "--proof",
        "p.json",
    )
    assert made.status == 0
    assert "is exactly 9." in cli("check", "p.json").out
    assert json.loads(cli("check", "p.json", "--json").out) == {
        "quantity": "rho_star",
        "lower": "9",
        "upper": "9",
    }
    (tmp_path / "p.json").write_text((tmp_path / "p.json").read_text().replace('"9"', '"8"'))
    refusal = cli("check", "p.json")
    assert (refusal.status, refusal.out) == (2, "")
    assert "the upper bound" in refusal.err
    assert cli("check", "absent.json").status == 2
