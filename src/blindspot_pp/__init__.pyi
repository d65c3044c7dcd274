from .labels import Labels as Labels
from .labels import read_labels as read_labels
from .notices import BlindspotWarning as BlindspotWarning
