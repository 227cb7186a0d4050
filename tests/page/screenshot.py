"""Takes the README's screenshot: python tests/page/screenshot.py CHROMIUM REPORT.html OUT.png"""

import sys
from pathlib import Path

from page_browser import FLAGS, Report
from playwright.sync_api import sync_playwright


def main(chromium: str, report: str, picture: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = browser.new_page(viewport={"width": 1600, "height": 1000}, offline=True)
        page.goto(f"{Path(report).absolute().as_uri()}#onnxruntime/mask.position")
        Report(page).detail.locator("image").first.wait_for()
        page.screenshot(path=picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
