from .files import read_labels as read_labels
from .inputs import as_labels as as_labels
from .table import Labels as Labels
from .table import Questions as Questions
