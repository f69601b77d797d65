"""The learners that train with torch: the network, and the detectors of patches."""

import rung.encoders  # noqa: F401 (it checks that torch is installed)
