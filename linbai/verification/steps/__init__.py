"""Follow a run batch by batch, and hold it to its pseudo-code and to the steps of its proof.

Nothing here may use the algorithms' helpers, their fit or their schedules: a fault in one of those
would then be made twice, and agree with itself. Formulas are repeated from the papers on purpose.
Rewards and gaps are in units of the noise.
"""
