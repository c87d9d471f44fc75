"""What passes between an algorithm and whoever runs it, in simulation or live."""

from linbai.protocol.context import Algorithm, Context, Steps
from linbai.protocol.messages import Batch, Observation

__all__ = ["Algorithm", "Batch", "Context", "Observation", "Steps"]
