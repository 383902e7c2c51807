"""The ways in which a run ends early."""


class Refused(Exception):
    """Going on would do harm or cannot work. The message names the cause and the cure."""


class GaveWay(Exception):
    """Another runner, or a newer plan, has the say."""


class Terminated(BaseException):
    """SIGTERM. All progress is on the cluster, so any moment will do."""
