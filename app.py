"""Navigation. Run it with `gneiss app` or `streamlit run app.py`."""

import streamlit as st
from starlette.middleware import Middleware

from gneiss_core.ui.page_runner import run_pages, show_unexpected_error
from gneiss_core.ui.server.gatekeeper import Gatekeeper
from gneiss_core.ui.server.request_queue import RequestQueue


def main() -> None:
    pages = [
        st.Page("pages/overview.py", title="Overview", icon=":material/landscape:", default=True),
        st.Page("pages/score.py", title="Score", icon=":material/fact_check:"),
        st.Page("pages/samples.py", title="Samples", icon=":material/database:"),
        st.Page("pages/tune.py", title="Tune", icon=":material/tune:"),
        st.Page("pages/compare.py", title="Compare", icon=":material/bar_chart:"),
        st.Page("pages/documents.py", title="Documents", icon=":material/article:"),
        st.Page("pages/export.py", title="Export", icon=":material/output:"),
        st.Page("pages/models.py", title="Models", icon=":material/memory:"),
    ]
    run_pages(pages)


# As a plain script, this file would be skipped when a deep link is the first request to a server.
app = st.App(main, middleware=[Middleware(Gatekeeper), Middleware(RequestQueue)], on_script_error=show_unexpected_error)
