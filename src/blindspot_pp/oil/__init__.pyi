from .collecting import FeedbackLog as FeedbackLog
from .collecting import collect_corrections as collect_corrections
from .collecting import collect_demonstrations as collect_demonstrations
from .exact import Outcome as Outcome
from .exact import oracle_in_the_loop as oracle_in_the_loop
from .wrapper import AskForHelp as AskForHelp
