"""What goes wrong for users, as opposed to faults in the program."""


class MindreadError(ValueError):
    """Bad input. The message is one line that says what is wrong, where, and what to do."""


class MindreadWarning(UserWarning):
    """A result that should not be trusted as it stands. The message says why, and what to do."""


class ClusterError(MindreadError):
    """The cluster failed, not the input, so the same command can resume."""
