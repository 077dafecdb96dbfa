import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.checks.fingerprints import of_checks, of_output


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
        ("FAIL\texample.com/shop\t0.004s", "FAIL\texample.com/shop\t0.011s"),
        ("Ran 3 tests in 0.001s", "Ran 3 tests in 0.004s"),
        ("1 failed, 2 passed in 61.02s (0:01:01)", "1 failed, 2 passed in 63.40s (0:01:03)"),
        ("  ✕ adds tax (3 ms)\nTime:        0.41 s", "  ✕ adds tax (12 ms)\nTime:        0.52 s"),
        ("✖ adds tax (1.204ms)\n  duration_ms: 1.2", "✖ adds tax (0.931ms)\n  duration_ms: 0.9"),
        ("  2 passing (5ms)", "  2 passing (11ms)"),
        ("test result: FAILED. 0 passed; finished in 0.00s", "test result: FAILED. 0 passed; finished in 0.02s"),
        ("Tests run: 2, Failures: 1, Time elapsed: 0.05 s", "Tests run: 2, Failures: 1, Time elapsed: 0.07 s"),
        ("1/2 Test #1: tax ...***Failed    0.01 sec", "1/2 Test #1: tax ...***Failed    0.03 sec"),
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
        ({"tests": "p95 900 ms"}, {"tests": "p95 450 ms"}),
        ({"tests": "FAIL: start-up took 3.2s, limit 1s"}, {"tests": "FAIL: start-up took 1.4s, limit 1s"}),
        ({"tests": "rendered in 12 seconds"}, {"tests": "rendered in 7 seconds"}),
        ({"tests": "1200000000 bytes"}, {"tests": "1100000000 bytes"}),
    ],
)
def test_progress_is_a_new_failure(one, other):
    assert fingerprint(one) != fingerprint(other)


@given(st.lists(st.text("ab 1:", min_size=1), min_size=1).flatmap(lambda x: st.tuples(st.just(x), st.permutations(x))))
def test_the_order_of_lines_does_not_matter(orders):
    assert len({fingerprint({"tests": "\n".join(lines)}) for lines in orders}) == 1
