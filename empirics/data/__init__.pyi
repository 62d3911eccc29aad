from .options import Reading as Reading
from .reading import DataFile as DataFile
from .reading import read_data as read_data
from .training import GaussianMixture as GaussianMixture
from .training import Split as Split
from .training import class_moments as class_moments
from .training import split_images as split_images
