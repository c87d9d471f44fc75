"""What the durability tests run in other processes."""

import math
import time

from lineup import outcomes

import linbai as lb


def record_run_by_run(path, acknowledgements, step=1, most=math.inf):
    """After `most` results it waits to be killed, so that a fast machine leaves runs to make."""
    experiment = lb.Experiment.open(path)
    while len(runs := experiment.ask()):
        for run, value in list(zip(runs.index, outcomes(runs), strict=True))[::step]:
            experiment.tell([run], [value])
            if acknowledgements:
                acknowledgements.send(run)
            if not (most := most - 1):
                time.sleep(600)
