"""Creates Great Expectations contexts, and writes Data Docs pages."""

import great_expectations as gx
from great_expectations.core import ExpectationSuiteValidationResult
from great_expectations.data_context import AbstractDataContext
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.render.renderer import ValidationResultsPageRenderer
from great_expectations.render.view import DefaultJinjaPageView
from upath import UPath

# Data Docs load scripts and a tracking image, and do not escape what they show.
OFFLINE_HEAD = """<head><meta http-equiv="Content-Security-Policy"
content="default-src 'none'; style-src 'unsafe-inline'"><style>
body { font: 15px/1.5 system-ui, sans-serif; margin: 2rem; }
nav, footer, img, button, .modal, .card, .ge-navigation-sidebar-container { display: none; }
table { border-collapse: collapse; } td, th { border: 1px solid #ddd; padding: .3rem .6rem; }
.fa-check-circle::before { content: "✓"; } .fa-times::before { content: "✗"; color: #b3261e; }
</style>"""


def create_context() -> AbstractDataContext:
    """Create a context for one validation.

    Returns:
        A context that stores nothing and shows no progress bars.
    """
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return context


def write_data_docs(result: ExpectationSuiteValidationResult, page_path: UPath) -> None:
    """Write a result as an HTML page that loads nothing from the network.

    Args:
        result: The result of a suite.
        page_path: The file to write. Its directory is created.
    """
    html = DefaultJinjaPageView().render(ValidationResultsPageRenderer().render(result))
    page_path.parent.mkdir(parents=True, exist_ok=True)
    page_path.write_text(html.replace("<head>", OFFLINE_HEAD, 1), encoding="utf-8")
