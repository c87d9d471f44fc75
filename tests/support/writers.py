"""What the durability tests run in other processes."""

from lineup import outcomes

import linbai as lb


def record_run_by_run(path, acknowledgements, step=1):
    experiment = lb.Experiment.open(path)
    while len(runs := experiment.ask()):
        for run, value in list(zip(runs.index, outcomes(runs), strict=True))[::step]:
            experiment.tell([run], [value])
            if acknowledgements:
                acknowledgements.send(run)
