"""Results as JSON. Scripts rely on these keys."""

from typing import Any

from unwarp.checks.diagnose import Report
from unwarp.finding import Finding, Place

SCHEMA = 1


def place_json(place: Place) -> dict[str, Any]:
    return {
        "file": place.file,
        "offset": place.offset,
        "magnitude_ns": place.magnitude_ns,
        "time_ns": place.time_ns,
        "detail": place.detail,
        **place.values,
    }


def finding_json(finding: Finding) -> dict[str, Any]:
    return {
        "code": finding.code,
        "verdict": finding.verdict.value,
        "count": finding.count,
        "worst_ns": finding.worst_ns,
        "summary": finding.summary,
        "cause": finding.cause,
        "advice": finding.advice,
        "places": [place_json(place) for place in finding.places],
    }


def report_json(report: Report) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "events": report.events,
        "first_ns": report.first_ns,
        "last_ns": report.last_ns,
        "discarded_events": report.discarded_events,
        "discarded_packets": report.discarded_packets,
        "findings": [finding_json(finding) for finding in report.findings],
    }
