import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

# pytest-xdist already has a process on each core, and BLAS threads that wait for a core make some tests several times
# slower. The workers start after this is read.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data, which is not part of the project."""
    if not os.environ.get("MINDREAD_SHARED"):
        pytest.skip("MINDREAD_SHARED is not set")
    return Path(os.environ["MINDREAD_SHARED"])


@pytest.fixture
def open_page():
    """Open an HTML file in headless Chromium. A console error, or a request for anything else, fails the test."""
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*quiet, "--no-first-run"])
        context = browser.new_context(offline=True, viewport={"width": 1100, "height": 900})

        def visit(path):
            address, problems, page = Path(path).resolve().as_uri(), [], context.new_page()
            page.on("console", lambda message: message.type == "error" and problems.append(message.text))
            page.on("pageerror", lambda error: problems.append(str(error)))
            page.on("request", lambda request: request.url != address and problems.append(f"request: {request.url}"))
            page.goto(address)
            problems += page.evaluate("[...document.images].filter(i => !i.naturalWidth).map(i => 'image: ' + i.alt)")
            assert not problems, problems
            return page

        yield visit
        browser.close()
