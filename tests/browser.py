"""Opens the report in Chromium, as a reader would."""

import shutil
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium")


@contextmanager
def opened_report(path):
    """Yield the report's page. No page of it may log an error, or ask for the network."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-sandbox"])
        context, errors = (
            browser.new_context(offline=True, viewport={"width": 1400, "height": 900}),
            [],
        )
        context.on("weberror", lambda fault: errors.append(str(fault.error)))
        context.on(
            "console", lambda line: errors.append(line.text) if line.type == "error" else None
        )
        page = context.new_page()
        page.goto(path.as_uri())
        page.get_by_role("heading", name="Findings").wait_for()
        yield page
        assert errors == []
