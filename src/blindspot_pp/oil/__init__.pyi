from .collecting import FeedbackLog as FeedbackLog
from .collecting import collect_corrections as collect_corrections
from .collecting import collect_demonstrations as collect_demonstrations
from .exact import Outcome as Outcome
from .exact import oracle_in_the_loop as oracle_in_the_loop
from .tradeoff import episode_returns as episode_returns
from .tradeoff import reward_curve as reward_curve
from .wrapper import AskForHelp as AskForHelp
