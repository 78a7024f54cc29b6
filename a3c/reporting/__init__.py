"""report.html: one offline page about a run."""

from a3c.reporting.page import write_report

__all__ = ["write_report"]
