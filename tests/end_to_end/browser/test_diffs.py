"""Reading a diff in a browser: colours that arrive later, more context, and how it all looks."""

import shlex

import pytest
from playwright.sync_api import expect

from tests.support.repos import write
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

FILLER = "".join(f"RATE_{n} = {n}\n" for n in range(700))
CODE = '''
@cached
def total(cart, rate=10):  # Adds the tax.
    """Returns the sum in cents."""
    if cart is None:
        return len("empty")
\treturn sum(cart) * rate
'''
CHANGED = '''
@traced
def subtotal(cart, rate=20):  # Adds no tax.
    """Returns the sum in euros."""
    while cart is None:
        return max("blank")
    return sum(cart) * rate
level = "user\u202e \u2066# Check if admin\u2069 \u2066"
'''
WORDS = "Family: 👩\u200d👩\u200d👧\nمن به خانه می\u200cروم\n日本語\u3000の文章\nno\xa0break \n"


@pytest.fixture
def item(tower):
    before = FILES | {"shop.py": FILLER + CODE + FILLER, "end.txt": "same\nlast\n", "dos.bat": "echo 1\r\nexit\r\n"}
    after = {"shop.py": FILLER + CHANGED + FILLER, "end.txt": "same\r\nlast", "dos.bat": "echo 2\r\nexit\r\n"}
    write(tower.folder / "after", after | {"words\u202etxt.sh": WORDS})
    first = f"{FIX}; cp {shlex.quote(str(tower.folder))}/after/* ."
    goal = tower.run(first, "sed -i s/rate=20/rate=21/ shop.py", files=before)
    return tower.item(tower.answer(goal, "send_back", note="The rate is 21."))


def test_colours_and_context_arrive_without_losing_a_note(page, live_server, item, look_at):
    page.goto(live_server.url + item.get_absolute_url())
    table = page.locator('table[data-path="shop.py"]')
    table.locator(".added td:nth-child(2)").first.click()
    page.keyboard.type("Why?")
    expect(table.locator(".added .syntax-keyword.changed")).to_have_text("while")
    table.get_by_role("link", name="Previous 20").click()
    expect(table.locator(".context").first.locator("td")).to_have_text(["679", "679", "RATE_678 = 678"])
    table.get_by_role("link", name="Next lines").click()
    expect(table.locator(".context").last.locator("td")).to_have_text(["730", "731", "RATE_22 = 22"])
    expect(table.locator("textarea")).to_have_value("Why?")

    short_file = f"/artifacts/{item.artifact_id}/files/2/"
    look_at([item.get_absolute_url(), short_file, "/receipts/?loop=fix"])


CONTRASTS = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const luminance = (colours) => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((each) => each / 255)
      .map((each) => (each <= 0.04045 ? each / 12.92 : ((each + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const found = {};
  for (const kind of ["added", "removed", "context"]) {
    const row = document.querySelector(`.diff .${kind}`);
    for (const name of ["comment", "keyword", "string", "constant", "name"]) for (const changed of ["", "changed"]) {
      const span = row.cells[2].appendChild(document.createElement("span"));
      span.className = `syntax-${name} ${changed}`;
      const behind = luminance([row.closest(".card"), row, span].map((each) => getComputedStyle(each).backgroundColor));
      const ratio = luminance([getComputedStyle(span).color]) / behind;
      found[`${kind} ${span.className}`] = Math.max(ratio, 1 / ratio);
    }
  }
  return found;
}"""


def test_each_colour_has_enough_contrast_on_each_kind_of_row(page, live_server, tower):
    goal = tower.run(f"{FIX}; echo c >> a.txt", files=FILES | {"a.txt": "a\n"})
    page.goto(f"{live_server.url}/goals/{goal.id}/changes/")
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        ratios = page.evaluate(CONTRASTS)
        assert len(ratios) == 30 and {name: ratio for name, ratio in ratios.items() if ratio < 4.5} == {}
