"""When failed calls give up a setting, and when they stop the search."""

from collections import Counter
from collections.abc import Iterable

GIVE_UP = 5  # failures of a setting that has never worked, while others do
STOP = 10  # failures in a row, of all the calls or of one setting's


class Failures:
    """The calls of this process. So a search that failures stopped can be resumed."""

    def __init__(self, worked: Iterable[int]) -> None:
        self._worked, self._streaks = set(worked), Counter[int]()
        self._in_a_row = 0
        self._alone: set[int] = set()  # arms since whose first failure another has worked
        self.last: Exception | None = None

    def succeeded(self, arm: int) -> None:
        """Count a call that gave a result."""
        self._worked.add(arm)
        self._streaks.pop(arm, None)
        self._in_a_row, self._alone = 0, set(self._streaks)

    def failed(self, arm: int, error: Exception) -> None:
        """Count one that raised."""
        self._streaks[arm] += 1
        self._in_a_row, self.last = self._in_a_row + 1, error

    def hopeless(self) -> list[int]:
        """The arms that have newly shown that they cannot be run."""
        arms = [arm for arm in self._alone - self._worked if self._streaks[arm] >= GIVE_UP]
        for arm in arms:
            self._in_a_row = max(self._in_a_row - self._streaks.pop(arm), 0)
        return sorted(arms)

    @property
    def are_repeated(self) -> bool:
        """Whether to stop."""
        return max(self._in_a_row, *self._streaks.values(), 0) >= STOP
