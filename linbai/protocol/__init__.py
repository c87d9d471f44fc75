"""What passes between an algorithm and whoever runs it, in simulation or live."""

from linbai.protocol.conduct import Conduct, conduct_of
from linbai.protocol.context import Algorithm, Context, Steps
from linbai.protocol.messages import Batch, Observation
from linbai.protocol.promise import Promise, promise_of
