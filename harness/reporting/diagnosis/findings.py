"""Running every check on a run."""

from harness.reporting.diagnosis.case import Case, Example, Finding
from harness.reporting.diagnosis.corpus import crowding_by_length, idle_settings, vocabulary_gap
from harness.reporting.diagnosis.scores import no_hits, overfitting, unjudged_hits, weak_group
from harness.runs.run import Run, RunLike, open_run

FINDINGS = "findings.json"

# Doubts about the verdict come first.
_CHECKS = (overfitting, unjudged_hits, no_hits, weak_group, vocabulary_gap, crowding_by_length, idle_settings)


def diagnose(run: RunLike) -> list[Finding]:
    """What holds this search back, or casts doubt on the verdict. It needs only the run folder."""
    return findings_of(Case(open_run(run)))


def recorded_findings(run: Run) -> list[Finding]:
    """As they were written with the run, which spares reading all its queries again."""
    if not (run.path / FINDINGS).exists():
        return diagnose(run)
    rows = run.read_json(FINDINGS)["findings"]
    return [Finding(**row | {"examples": [Example(**example) for example in row["examples"]]}) for row in rows]


def findings_of(case: Case) -> list[Finding]:
    return [finding for check in _CHECKS if (finding := check(case))]


def unchecked(case: Case) -> list[str]:
    """The problems that this run lacks the evidence to show."""
    evidence = case.evidence
    lacking = {
        "crowding by length": not evidence.get("lengths"),
        "relevant documents that share no term with their query": not evidence.get("reach"),
        "settings that make no difference": (evidence.get("sweeps") or {}).get("source") != "replay",
    }
    return [problem for problem, lacks in lacking.items() if lacks]
