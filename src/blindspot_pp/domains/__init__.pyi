from .mdp import END as END
from .mdp import Domain as Domain
from .solving import action_gaps as action_gaps
from .solving import greedy as greedy
from .solving import solve as solve
