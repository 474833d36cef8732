"""Could anyone be identified?"""

from hilum.checks.context import CannotAssessError, Context
from hilum.checks.contract import Answer, Check


def assess(_: Context) -> Answer:
    raise CannotAssessError("it is not built yet")


CHECK = Check("privacy", "Could anyone be identified?", "", assess, ())
