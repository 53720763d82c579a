from .kernel.compiled import mean_affinity as mean_affinity
from .kernel.definition import LowRankCovariances as LowRankCovariances
