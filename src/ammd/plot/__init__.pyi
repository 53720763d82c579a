from .cohort import plot_study as plot_study
from .cohort import study_figures as study_figures
from .samples import plot_test as plot_test
