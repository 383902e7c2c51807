"""Errors that stop a command. The command line turns each into one message and an exit code."""


class GpugenError(Exception):
    """The run cannot go on. The message names the cause and the cure."""

    exit_code = 1


class Missing(GpugenError):
    """A file or program that the command needs is not there."""

    exit_code = 2
