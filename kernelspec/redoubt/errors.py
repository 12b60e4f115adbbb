"""What the API raises. A cell's failure is no exception, but part of its result."""


class RedoubtError(RuntimeError):
    """A session cannot do what it was asked."""


class StartError(RedoubtError):
    """No kernel could be started. The text has the cause, and the remedy if one is known."""
