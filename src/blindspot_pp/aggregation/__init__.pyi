from .api import aggregate as aggregate
from .auto import Auto as Auto
from .em import EM as EM
from .result import Result as Result
from .swept import Majority as Majority
