from .controller import Controller as Controller
from .controller import ControllerStatus as ControllerStatus
from .manifest import Labels as Labels
from .manifest import Manifest as Manifest
from .manifest import read_manifest as read_manifest
from .running import Capture as Capture
from .running import CaptureStatus as CaptureStatus
