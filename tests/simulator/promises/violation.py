class Violation(AssertionError):
    def __init__(self, promise, problem):
        super().__init__(f"promise {promise} is broken: {problem}")
        self.promise = promise
