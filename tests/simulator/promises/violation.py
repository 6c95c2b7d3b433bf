class Violation(AssertionError):
    """A broken promise. `promise` is its number in docs/promises.md."""

    def __init__(self, promise, problem):
        super().__init__(f"promise {promise} is broken: {problem}")
        self.promise = promise
