from .io.reading import read_cloud as read_cloud
from .io.reading import read_clouds as read_clouds
from .kernel.compiled import mean_affinity as mean_affinity
from .kernel.definition import LowRankCovariances as LowRankCovariances
