from .aggregator import Aggregator as Aggregator
from .link import LinkStatus as LinkStatus
