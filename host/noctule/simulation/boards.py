"""How real microphones and their mounts depart from what the array file says of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from noctule.types import Floats


@dataclass(frozen=True)
class Boards:
    """The imperfections of every node. The defaults are estimates for an ordinary board; none has been measured."""

    displacement_sd_m: float = 0.0004  # of each microphone from its stated place, for each axis
    resonance_hz: float = 25e3  # of the sound port
    resonance_quality: float = 2.0
    low_pass_hz: float = 100e3  # the corner of the amplifier's first-order filter
    tolerance: float = 0.03  # the relative standard deviation of these two frequencies between microphones
    reflectors: int = 3  # the edges and parts of the mount that scatter sound into the microphones
    reflector_range_m: tuple[float, float] = (0.07, 0.25)  # their least and greatest distance from the board's middle
    reflection: float = 0.05  # the amplitude of each one's echo, relative to the direct sound

    def mismatch(self, frequency_hz: Floats, resonance: Floats, low_pass: Floats) -> NDArray[np.complex128]:
        """The response over the nominal one, for a microphone whose two frequencies are off by these factors."""

        def inverse_response(resonance_hz: Floats | float, low_pass_hz: Floats | float) -> NDArray[np.complex128]:
            ratio = frequency_hz / resonance_hz
            port = 1 - ratio**2 + 1j * ratio / self.resonance_quality
            return np.asarray(port * (1 + 1j * frequency_hz / low_pass_hz))

        own = inverse_response(resonance * self.resonance_hz, low_pass * self.low_pass_hz)
        return np.asarray(inverse_response(self.resonance_hz, self.low_pass_hz) / own)


ORDINARY = Boards()
CRUDE = Boards(displacement_sd_m=0.0012, tolerance=0.06, reflection=0.1)
