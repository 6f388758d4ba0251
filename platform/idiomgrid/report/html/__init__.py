"""The report as one self-contained page."""

from idiomgrid.report.html.page import as_html, log_page

__all__ = ["as_html", "log_page"]
