import pandas as pd

from linbai.tables.writer import write_table


def test_only_columns_of_whole_numbers_lose_their_decimal_point(tmp_path):
    frame = pd.DataFrame(
        {
            "oven": [200.0, 230.0],
            "dose": [980.0, 1.125],
            "cells": [1e30, 1.0],
            "height": [float("nan")] * 2,
        }
    )
    write_table(frame, tmp_path / "sheet.csv")
    assert (tmp_path / "sheet.csv").read_text().splitlines() == [
        "oven,dose,cells,height",
        "200,980.0,1e+30,",
        "230,1.125,1.0,",
    ]
