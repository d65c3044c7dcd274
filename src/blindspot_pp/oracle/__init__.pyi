from .collecting import FEEDBACK_TYPES as FEEDBACK_TYPES
from .collecting import collect as collect
from .feedback import Feedback as Feedback
from .judging import Oracle as Oracle
from .propagation import propagate as propagate
