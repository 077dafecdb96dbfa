import pytest

from tests.support.browser import browser_page, log_in  # noqa: F401


@pytest.fixture
def page_of(browser_page, live_server, tower):  # noqa: F811
    """Makes a page, in a browser window of its own, that is logged in with a role."""
    pages = []

    def make(role, name):
        user = tower.user(role, name)
        user.set_password("a long password")
        user.save()
        pages.append(browser_page.context.browser.new_page() if pages else browser_page)
        log_in(pages[-1], live_server.url, name, "a long password")
        return pages[-1]

    yield make
    # Their polls must end before the database is emptied.
    for page in pages:
        page.close()


@pytest.fixture
def page(page_of):
    return page_of("operator", "ben")
