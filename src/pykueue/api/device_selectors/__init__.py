"""The CEL expressions with which DeviceClasses and ResourceClaims select devices.

Google's CEL library parses and evaluates them. It cannot be interrupted and has no limit on cost,
and it lacks what Kubernetes adds to the language. So an expression takes these steps:

1. `syntax` has it parsed, and gives the tree.
2. `adapting` rewrites the tree where Kubernetes differs from plain CEL, and finds the `reads`: the
   values of a device on which the result can depend.
3. `cost` works out the most that one evaluation can take, and refuses a costly expression.
4. `program` has the tree evaluated, with the quantities, versions and patterns of `functions`.

The library takes memory that most managers can spare. So it is imported only by the two functions
here, and other packages import only this module, `reads` and `verdicts`.
"""

from pykueue.api.device_selectors.verdicts import Selector


def compile_selector(expression: str) -> Selector:
    """Compile an expression. One that is at fault gives a selector that judges no device."""
    from pykueue.api.device_selectors.program import compile_program

    return compile_program(expression)


def expression_fault(expression: str) -> str | None:
    """Return why an expression is no valid selector, or is one that pykueue cannot evaluate."""
    from pykueue.api.device_selectors.program import find_fault

    return find_fault(expression)
