"""Schedules, as Kubernetes reads them."""

import itertools
from datetime import UTC, datetime

import pytest

from gen.text import schedule

MINUTE, HOUR, DAY = 60, 3600, 86400


@pytest.mark.parametrize(
    ("cron", "run", "longest"),
    [
        ("*/15 * * * *", 15 * MINUTE, 15 * MINUTE),
        ("* * * * *", 8 * MINUTE, MINUTE),
        ("*/25 * ? * *", 10 * MINUTE, 25 * MINUTE),
        ("@hourly", HOUR, HOUR),
        ("0 0,23 * * *", HOUR, 23 * HOUR),
        ("0 0,23 * * mon", 6 * HOUR, 6 * DAY + HOUR),
        ("0 2 * * MON-fri", 6 * HOUR, 3 * DAY),
        ("@monthly", 6 * HOUR, 31 * DAY),
    ],
)
def test_a_run_lasts_the_shortest_gap_within_limits(cron, run, longest):
    assert (schedule.run_seconds(cron), max(schedule.gaps(cron))) == (run, longest)


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 0 */10 * fri", [2, 9, 11, 16, 21]),  # either field will do, though one begins with a star
        ("0 0 * * 1/2", [2, 5, 7, 9, 12]),  # Monday, Wednesday and Friday, but not day 7
        ("0 0 ? * */3", [3, 4, 7, 10, 11]),
        ("0 0 * * 1-5/4", [2, 5, 9, 12, 16]),
        ("0 0 */1 * fri", [2, 9, 16, 23, 30]),  # a step of 1 is a plain star
        ("0 0 5 * */1", [5, 5, 5, 5, 5]),
        ("0 0 31 2 *", []),
    ],
)
def test_days_are_those_of_kubernetes_and_not_of_debian(cron, days):
    ticks = schedule.ticks(cron, datetime(2026, 1, 1, tzinfo=UTC))  # a Thursday
    assert [tick.day for tick in itertools.islice(ticks, 5)] == days


@pytest.mark.parametrize("minutes", [1, 7, 15, 45, 60])
def test_the_usual_form_has_the_gaps_of_its_long_spelling(minutes):
    assert schedule.gaps(f"*/{minutes} * * * *") == schedule.gaps(f"*/{minutes} 0-23 * * *")
