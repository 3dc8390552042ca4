"""The node daemon with the host's file reader as its source, which adds FLAC, 24 bits, mono files, segments and gaps.

Run it as `python -m noctule.capture.playback STREAMS [options of noctule-node]`. STREAMS is a file that `replaying` has
just pickled.
"""

import pickle
import sys
from pathlib import Path

from noctule_node.__main__ import parser
from noctule_node.config import load_config
from noctule_node.playback import PlaybackSource
from noctule_node.supervision import serve_supervised


def main() -> None:
    streams = pickle.loads(Path(sys.argv[1]).read_bytes())
    options = parser().parse_args(sys.argv[2:])
    source = PlaybackSource(streams, options.repeat, options.period_s)
    serve_supervised(load_config(options.config, **vars(options)), source)


if __name__ == "__main__":
    main()
