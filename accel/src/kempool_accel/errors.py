"""Errors whose messages are written for people. None ever holds a job's bytes."""


class AccelError(Exception):
    """The base of this package's errors."""


class ToolError(AccelError):
    """An outside program is missing, could not be installed, or failed."""


class DesignError(AccelError):
    """A family, preset or parameter is unknown or malformed."""


class BadBatchError(AccelError):
    """A batch breaks the ABI's rules or the board's limits. It never reached the hardware."""


class HardwareError(AccelError):
    """The hardware is not what was expected, reported a fault, or did not answer in time."""


class JobError(AccelError):
    """A job's input was refused, by the hardware or before it. The board is sound."""
