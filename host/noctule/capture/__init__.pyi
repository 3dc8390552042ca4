from .manifest import Labels as Labels
from .manifest import Manifest as Manifest
from .manifest import read_manifest as read_manifest
