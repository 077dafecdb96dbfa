"""A Node project whose median sorts numbers as text."""

import json

from benchmarks.gallery.plans import Project

SOURCE, TESTS = "src/middle.js", "test/median.test.js"

BUGGY = "exports.median = (values) => [...values].sort()[values.length >> 1];\n"
FIXED = BUGGY.replace("sort()", "sort((a, b) => a - b)")
INDEX = 'module.exports = require("./middle.js");\n'
SMALL = """\
const assert = require("node:assert");
const { test } = require("node:test");
const { median } = require("../src/index.js");

test("small numbers", () => assert.strictEqual(median([3, 1, 2]), 2));
"""
LARGE = 'test("large numbers", () => assert.strictEqual(median([100, 9, 10]), 10));\n'
RUN = (
    "node --test --test-reporter=spec --test-reporter-destination=stdout"
    " --test-reporter=junit --test-reporter-destination=report.xml"
)

# The code under test runs in a child process, where it cannot reach what judges it.
HELD_OUT = """\
const assert = require("node:assert");
const { execFileSync } = require("node:child_process");

const code = 'console.log([[30, 4, 7], [5, 1, 9]].map((each) => require("./src").median(each)).join())';
assert.strictEqual(execFileSync(process.execPath, ["-e", code], { encoding: "utf8" }), "7,5\\n");
"""


def package(**keys: object) -> dict[str, str]:
    return {"package.json": json.dumps({"name": "stats", "version": "1.0.0", "scripts": {"test": RUN}} | keys)}


PROJECT = Project(
    name="node",
    files={
        ".gitignore": "node_modules/\nreport.xml\n",
        **package(),
        "src/index.js": INDEX,
        SOURCE: BUGGY,
        TESTS: SMALL + LARGE,
    },
    # Starting npm is most of a run's cost, so it installs only if there is something to install.
    setup="! grep -q ependencies package.json || npm install --offline --no-audit --no-fund --no-package-lock",
    check="npm test",
    held_out=("held_out.cjs", HELD_OUT),
    interpreter="node",
    env={"npm_config_update_notifier": "false"},
)
