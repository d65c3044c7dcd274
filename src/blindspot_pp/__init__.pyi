from .notices import BlindspotWarning as BlindspotWarning
