"""What a run for `fit` adds to a job's record."""

from ..job import Job
from ..schema import Script
from ..session import Session
from .proposals import proposals_for
from .survey import Survey
from .surveyed import SurveyedJob
from .trained import Trained


class Watch:
    def __init__(self, job: Job, session: Session, surveys: bool) -> None:
        self.job = job
        self.trained = Trained(session.patches)
        self.survey = Survey(session, job.outline) if surveys else None

    def add_to(self, script: Script) -> None:
        script.trained = self.trained.weights if self.trained.is_known else None
        # A launcher has imported PyTorch too, and has nothing to propose.
        if self.survey and script.gpu is not None:
            surveyed = SurveyedJob(
                self.survey.facts,
                self.job.outline,
                has_got_through=script.ending in ("Finished", "Stopped"),
                has_ranks=script.rank is not None and script.rank.world > 1,
                is_simulated=self.job.settings.simulated,
            )
            script.proposals = proposals_for(surveyed)
