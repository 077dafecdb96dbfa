"""What the commands of both chaos runs share: a type for their options, and the table of counters."""

import argparse


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def print_counters(found: dict[str, list[str]]) -> None:
    """Prints how many cases each counter found, and then the first of them."""
    print("\n| Must be 0 | Found |\n|---|---|")
    for name, cases in found.items():
        print(f"| {name.replace('_', ' ')} | {len(cases)} |")
    for name, cases in found.items():
        for case in cases[:20]:
            print(f"{name}: {case}")
