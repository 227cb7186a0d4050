"""A rendered page in Chromium, with the few moves that the tests share."""

from playwright.sync_api import Locator, Page

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


class Report:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.detail = page.locator(".detail:visible")

    def cell(self, anchor: str) -> Locator:
        return self.page.locator(f'.grid a[href="#{anchor}"]')

    def open(self, anchor: str) -> Locator:
        # An open cell covers part of the matrix.
        self.page.keyboard.press("Escape")
        self.cell(anchor).click()
        self.page.locator(f'.detail[id="{anchor}"] h2').wait_for()
        return self.detail

    def texts(self, selector: str) -> list[str]:
        found = self.page.locator(f"{selector}:visible").all_inner_texts()
        return [" ".join(text.split()) for text in found]

    def rows(self) -> list[str]:
        return self.texts(".check th > code")

    def columns(self) -> list[str]:
        return self.texts(".targets a")

    def states(self, check: str) -> list[str]:
        cells = self.page.locator(f'.grid a[href$="/{check}"]').all()
        return [cell.get_attribute("aria-label") for cell in cells]

    def choose(self, label: str) -> None:
        self.page.locator("#filters").get_by_text(label, exact=True).click()

    def find(self, text: str) -> None:
        self.page.get_by_role("searchbox").fill(text)
