"""The one exception for mistakes that a user can put right."""


class HintsegError(Exception):
    """Its message names the cause and the fix. The command line prints it without a traceback."""
