from .api import rank as rank
from .api import score as score
from .result import Scores as Scores
