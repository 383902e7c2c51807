"""Leaves `driver` to the plan's drains and pools, which word it."""

from ...views.part import Part

PART = Part(covered_keys=("driver",))
