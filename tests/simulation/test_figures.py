import io

import pytest

from linbai.reporting.figures import save_figure


@pytest.mark.parametrize(
    ("labels", "kept"),
    [(["RAGE", "RAGE"], [False, True]), (["RAGE", "Peace"], [True, True]), (["RAGE"], [True])],
)
def test_panels_share_a_legend_only_when_theirs_are_the_same(labels, kept):
    axes = []

    def panel(*, ax):
        ax.plot([0, 1], label=labels[len(axes)])
        ax.legend()
        axes.append(ax)

    save_figure([panel] * len(labels), io.BytesIO(), kind="png")
    assert [ax.get_legend() is not None for ax in axes] == kept
