from .cage.air import Air as Air
from .cage.array import Array as Array
from .cage.array import Node as Node
from .cage.array import Volume as Volume
from .errors import InputError as InputError
from .results import Bearing as Bearing
from .results import Call as Call
from .results import Unplaced as Unplaced
