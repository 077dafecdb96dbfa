import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.verify.fingerprints import of_checks, of_output


def fingerprint(outputs):
    return of_checks({name: of_output(output) for name, output in outputs.items()})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("===== 1 failed in 9.51s =====", "==== 1 failed in 10.02s ===="),
        ("<Cart object at 0x7f3a2c1d90>", "<Cart object at 0x7fb0000a10>"),
        ("no file /tmp/pytest-3/a.txt", "no file /tmp/pytest-14/a.txt"),
        ("2026-03-01T10:00:01Z refused 127.0.0.1:4021", "2026-03-02T11:30:59Z refused 127.0.0.1:39112"),
        ("--- FAIL: TestTax (0.00s)", "--- FAIL: TestTax (0.13s)"),
    ],
)
def test_noise_makes_no_new_failure(one, other):
    assert fingerprint({"tests": one}) == fingerprint({"tests": other})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"tests": "3 failed"}, {"tests": "2 failed"}),
        ({"tests": "assert 41 == 42"}, {"tests": "assert 40 == 42"}),
        ({"tests": "failed"}, {"lint": "failed"}),
    ],
)
def test_progress_is_a_new_failure(one, other):
    assert fingerprint(one) != fingerprint(other)


@given(st.lists(st.text("ab 1:", min_size=1), min_size=1).flatmap(lambda x: st.tuples(st.just(x), st.permutations(x))))
def test_the_order_of_lines_does_not_matter(orders):
    assert len({fingerprint({"tests": "\n".join(lines)}) for lines in orders}) == 1
