from .curves import plot_curves as plot_curves
from .curves import plot_table as plot_table
from .maps import plot_blind_spots as plot_blind_spots
from .maps import plot_mismatches as plot_mismatches
from .maps import plot_visits as plot_visits
from .summary import summarise as summarise
