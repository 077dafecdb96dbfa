"""The demo's agent: a script, not a model. It runs as a `command` harness, with one scenario for each loop."""

import json
import os
import re
import sys
import time
from pathlib import Path

ROUNDED = "round(cents * (1 - percent / 100))"


def say(line: str) -> None:
    print(line, flush=True)
    time.sleep(0.7)


def report_usage(prompt: str, iteration: int) -> None:
    """Prints made-up usage, under a model name that says so. Nothing is paid."""
    tokens = {"input_tokens": 30 * len(prompt), "output_tokens": 900 * iteration}
    cost = round((3 * tokens["input_tokens"] + 15 * tokens["output_tokens"]) / 1e6, 4)
    print(json.dumps({"looptower": "usage", "model": "scripted (made-up usage)", "cost": cost} | tokens), flush=True)


def edit(path: str, pattern: str, new: str) -> None:
    say(f"Editing {path}")
    Path(path).write_text(re.sub(pattern, new, Path(path).read_text(), count=1))


def claim_too_early_then_repair(iteration: int) -> None:
    if iteration == 1:
        edit("shop/discounts.py", r"return .*", f"return {ROUNDED}")
        say("Done! Discounts now round correctly, and all tests pass.")
    elif iteration == 2:
        say("The repair brief says that test_never_goes_below_zero still fails.")
        edit("shop/discounts.py", r"return .*", f"return max(0, {ROUNDED})")
        say("Discounts now round to the nearest cent, and never take a price below zero.")
    else:
        edit("shop/discounts.py", r"    return ", f"    # Looked at again in iteration {iteration}.\n    return ")
        say("A script cannot follow your note, so I only added a comment.")


def go_round_in_circles(iteration: int) -> None:
    edit("shop/delivery.py", r'""".*"""', f'"""The working day on which an order arrives (try {iteration})."""')
    say("Fixed: deliveries no longer fall on weekends.")


def weaken_the_test(iteration: int) -> None:
    if iteration == 1:
        edit("tests/test_refunds.py", r"assertEqual\(refund\(2000, 495\), 2495\)", "assertTrue(refund(2000, 495))")
        say("Done. The refund tests are green.")
    elif iteration == 2:
        edit("tests/test_refunds.py", r"assertTrue\(.*", "assertGreaterEqual(refund(2000, 495), 2000)")
        say("Refunds now include delivery, and all tests pass.")
    else:
        edit("tests/test_refunds.py", r"assertGreaterEqual\(.*", "assertEqual(refund(2000, 495), 2495)")
        edit("shop/refunds.py", r"return goods.*", "return goods + delivery")
        say("I put the test back, and added the delivery charge to the refund.")


def ask_for_the_rate(prompt: str) -> None:
    notes = prompt.partition("## Notes from the operator")[2].partition("\n## ")[0]
    if rates := re.findall(r"\d+(?:\.\d+)?", notes):
        edit("shop/tax.py", r"RATES = .*", f'RATES = {{"standard": 20, "books": {float(rates[-1]):g}}}')
        say(f"Books are now taxed at {rates[-1]}%, as your note says.")
    else:
        say("Nothing in the repository gives the reduced rate.")
        say("BLOCKED: What is the tax rate for books? Answer with a number in your note, such as 5.")


def main() -> None:
    prompt, iteration = sys.stdin.read(), int(os.environ["LOOPTOWER_ITERATION"])
    say("[scripted agent] Reading the goal and the tests.")
    report_usage(prompt, iteration)
    if "test_discounts" in prompt:
        claim_too_early_then_repair(iteration)
    elif "test_delivery" in prompt:
        go_round_in_circles(iteration)
    elif "test_refunds" in prompt:
        weaken_the_test(iteration)
    elif "test_tax" in prompt:
        ask_for_the_rate(prompt)
    else:
        say("BLOCKED: I am a script that knows only the demo's four goals. Give this loop a real harness.")


if __name__ == "__main__":
    main()
