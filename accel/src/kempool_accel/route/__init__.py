"""Place and route on a Lattice ECP5, with nextpnr. Run as `python -m kempool_accel.route`."""

from .report import Report, route

__all__ = ["Report", "route"]
