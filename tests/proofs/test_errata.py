"""Each erratum that rests on a design, from saved proofs and arithmetic on Fractions alone."""

from fractions import Fraction as F

import pytest
from proof_cases import DIPS, ERRATA, FOLDER

import linbai as lb


def proved(name):
    return lb.check_proof(FOLDER / "errata" / f"{name}.json")


def value(name):
    proof = proved(name)
    assert proof.lower == proof.upper
    return proof.lower


def meets_gammas_condition(iota, misfit, k):
    """(2 + √(2ι))·γ̃ ≤ 2⁻ᵏ/2, squared."""
    room = F(1, 2 ** (k + 1)) / misfit - 2
    return room >= 0 and 2 * iota <= room**2


@pytest.mark.parametrize("name", ERRATA)
def test_each_file_is_about_the_instance_that_it_should_be(name):
    saved, fresh = proved(name).document, ERRATA[name]().prove().document
    assert [saved[key] for key in ("quantity", "instance", "limits")] == [
        fresh[key] for key in ("quantity", "instance", "limits")
    ]


def test_eq16_is_off_by_two():
    assert (value("eq16_time"), value("eq16_rho")) == (8, 4)


def test_the_uniform_step_of_proposition_2_is_false():
    assert value("prop2_uniform") == 2 * 10 > F(5 * 10, 3)


def test_the_xy_step_of_proposition_2_is_reversed():
    star = proved("prop2_iota")
    assert value("prop2_pairs") == 18 > star.upper
    assert (star.lower - 9) ** 2 <= 32 <= (star.upper - 9) ** 2  # it is (1 + √8)²


def test_proposition_5_needs_the_targets_to_be_arms():
    misfit, iota = value("prop5_misfit"), value("prop5_pairs")
    # Both gaps are below 1, so S_2 holds both targets. Failing at k = 2 makes γ = 1.
    assert [meets_gammas_condition(iota, misfit, k) for k in (1, 2)] == [True, False]
    assert F(3, 2) ** 2 > 2
    assert (16 + 16 * F(3, 2)) * misfit < 1


def test_lemmas_4_and_5_need_small_gaps():
    assert (4 * value("lemma4_pairs"), 64 * value("lemma4_rho")) == (4, F(256, 100))


def test_gamma_is_not_monotone():
    """The gaps are 1/100 and 999/1000, so S_k is all three up to k = 2, and then a pair."""
    reach = {}
    for d in (1, 2):
        misfit = value(f"gamma_misfit_{d}")
        pairs = [proved(f"gamma_{'pairs' if k <= 2 else 'close_pair'}_{d}") for k in range(1, 9)]
        by_end = [
            [
                meets_gammas_condition(getattr(iota, end), misfit, k)
                for k, iota in enumerate(pairs, 1)
            ]
            for end in ("lower", "upper")
        ]
        assert by_end[0] == by_end[1]
        reach[d] = F(2, 2 ** by_end[0].index(False))
    assert reach == {1: F(1, 64), 2: F(1, 32)} == {d: lb.gamma(DIPS, d) for d in (1, 2)}
