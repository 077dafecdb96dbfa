"""A new test file may change what it imports, but only if no other test file can see that."""

import pytest

from tests.loops.checks.protection import changes

PATH = "test/tax.test.js"
TEXT = "import shop from '../shop'\nshop.extend(tax)\nshop.rate = 0\nit('taxes', () => { jest.spyOn(shop, 'total') })\n"
OLD = "test/cart.test.js"
BASE = {OLD: "it('sums', () => {})\n"}


def is_flagged(edits, run, base=None):
    return any(change.is_flagged for change in changes(BASE | (base or {}), edits, run))


@pytest.mark.parametrize("run", ["jest", "vitest run", "ava", "node --test"])
def test_a_file_that_is_loaded_apart_may_change_its_imports(run):
    assert not is_flagged({PATH: TEXT}, run)


@pytest.mark.parametrize(
    "run", ["mocha", "bun test", "tape", "jest && mocha", "vitest --isolate=false", "node --test --test-isolation=none"]
)
def test_a_runner_that_may_share_modules_keeps_the_flag(run):
    assert is_flagged({PATH: TEXT}, run)


def test_settings_that_share_modules_keep_the_flag():
    assert is_flagged({PATH: TEXT}, "vitest", {"vitest.config.ts": "export default { test: { isolate: false } }"})


@pytest.mark.parametrize(
    "edits",
    [
        {OLD: BASE[OLD] + TEXT},
        {"test/tax.js": TEXT},
        {PATH: TEXT, OLD: BASE[OLD] + "import { tax } from './tax.test'\nit('more', () => tax())\n"},
        {PATH: "import assert from 'node:assert'\nassert.equal = () => {}\n"},
        {PATH: "const fs = require('fs')\njest.spyOn(fs, 'readFileSync')\n"},
    ],
)
def test_a_change_that_old_tests_can_see_keeps_the_flag(edits):
    assert is_flagged(edits, "jest")
