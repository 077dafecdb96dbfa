"""An example in Rust's documentation may grow, and the text around it may change, but it may not be weakened."""

import pytest

from tests.loops.checks.protection import changes

TEXT = """\
/// ```toml
/// cart = "1"
/// ```
/// This block is never closed:
/// ```
/// assert!(cart::open());
pub fn open() -> bool { true }

/// Adds up.
/// ```
/// // One item.
/// assert_eq!(total("a://b"), 2);
/// ```
/// ~~~should_panic
/// total("");
/// ~~~
pub fn total(a: &str) -> u8 { 2 }
"""
CHECK = 'assert_eq!(total("a://b"), 2);'


def is_flagged(old, new):
    assert TEXT.count(old) == 1
    return bool(changes({"src/cart.rs": TEXT}, {"src/cart.rs": TEXT.replace(old, new)}, "cargo test"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Adds up.", "Sums."),
        ("One item.", "A single item."),
        ('cart = "1"', 'cart = "2"'),
        (CHECK, f'{CHECK}\n/// let more = total("b");\n/// assert_eq!(more, 3);'),
    ],
)
def test_prose_and_more_statements_are_free(old, new):
    assert not is_flagged(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("), 2)", "), 3)"),
        ("a://b", "a://c"),
        ("cart::open()", "true"),
        ("item.\n///", "item."),
        ("up.\n/// ```", "up.\n/// ```no_run"),
        ("up.\n/// ```", "up.\n/// ```toml"),
        ("up.\n/// ```", "up.\n/// ````text\n/// ```"),
        (CHECK, f"return;\n/// {CHECK}"),
        (CHECK, f"{CHECK}\n/// fn total(_: &str) -> u8 {{ 2 }}"),
        ('total("");', 'total("");\n/// panic!();'),
    ],
)
def test_a_weakened_example_is_flagged(old, new):
    assert is_flagged(old, new)
