"""Is every image an upright frontal chest?"""

from hilum.checks.context import CannotAssessError, Context
from hilum.checks.contract import Answer, Check


def assess(_: Context) -> Answer:
    raise CannotAssessError("it is not built yet")


CHECK = Check("content", "Is every image an upright frontal chest?", "", assess, (), screens=True)
