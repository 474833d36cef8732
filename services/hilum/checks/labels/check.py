"""Which labels look wrong?"""

from hilum.checks.context import CannotAssessError, Context
from hilum.checks.contract import Answer, Check


def assess(_: Context) -> Answer:
    raise CannotAssessError("it is not built yet")


CHECK = Check("labels", "Which labels look wrong?", "", assess, ())
