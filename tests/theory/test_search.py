import pytest

from theory.search import smallest_integer


@pytest.mark.parametrize("guess", [1, 7, 500, 10**6])
@pytest.mark.parametrize("propose", [lambda n: None, lambda n: n, lambda n: 0, lambda n: 2 * n])
def test_any_guess_or_proposal_finds_the_least(guess, propose):
    for least in (1, 2, 37, 600):
        calls = []

        def meets(n, least=least, calls=calls):
            calls.append(n)
            return n >= least

        # Poor proposals are given up after a few tries, as the planner does.
        found = smallest_integer(
            meets,
            guess=guess,
            propose=lambda n, calls=calls: propose(n) if len(calls) < 7 else None,
        )
        assert (found, len(set(calls))) == (least, len(calls))
        assert len(calls) < 40


def test_a_coarse_search_is_short_and_errs_upwards():
    calls = []
    found = smallest_integer(
        lambda n: calls.append(n) or n >= 123_456_789, guess=10**8, resolution=lambda n: n // 100
    )
    assert 123_456_789 <= found <= 1.011 * 123_456_789
    assert len(calls) < 10


def test_the_limits():
    assert smallest_integer(lambda n: True, guess=9, least=0) == 0
    assert smallest_integer(lambda n: False) is None
    assert smallest_integer(lambda n: False, guess=3, least=3, enough=6) == 6


def test_the_result_has_met_a_goal_that_comes_and_goes():
    assert smallest_integer(lambda n: n > 50 and n % 3 == 1) % 3 == 1
