"""Takes the screenshots in docs/images, from the demo in a running app.

python scripts/screenshots.py http://127.0.0.1:8501
"""

import shutil
from pathlib import Path

import typer
from playwright.sync_api import sync_playwright

IMAGES = Path(__file__).parent.parent / "docs" / "images"
VIEWS = {
    "overview": ("", None),
    "score": ("score", None),
    "tune": ("tune", None),
    "gates": ("tune", "Gates"),
}


def main(address: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        for name, (path, tab) in VIEWS.items():
            page.goto(f"{address}/{path}?sample=Demo")
            if tab:
                page.get_by_role("tab", name=tab).click()
            page.wait_for_selector("svg.marks")
            page.wait_for_timeout(2500)
            page.screenshot(path=IMAGES / f"{name}.png")


if __name__ == "__main__":
    typer.run(main)
