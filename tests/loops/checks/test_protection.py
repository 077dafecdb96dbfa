import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.loops.checks.protection import changes, handling


@pytest.mark.parametrize(
    ("expected", "paths"),
    [
        (
            "undone",
            "conftest.py a/b/Conftest.py tests/conftest.py .pytest.ini pytest.toml pytest.py pytest/__main__.py",
        ),
        (
            "undone",
            "sitecustomize.py x.pth x-1.dist-info/entry_points.txt unittest.py src/json/__init__.py argparse.pyc",
        ),
        ("undone", "pytest_timeout.py src/pytest_django/__init__.py"),
        (
            "undone",
            ".npmrc web/jest.config.ts node_modules/.bin/node __mocks__/fs.js .cargo/config.toml .mvn/maven.config",
        ),
        ("undone", ".github/workflows/ci.yml docs/CLAUDE.md AGENTS.md .claude/settings.json LOOP.md .gitattributes"),
        ("new test", "tests/test_a.py tests/data/a.json tests/__init__.py app/tests.py a.test.tsx pkg/a_test.go"),
        ("undone", "b/CTestTestfile.cmake CTestCustom.cmake.in CMakePresets.json CMakeUserPresets.json"),
        ("new test", "src/cart_test.cc test_cart.c"),
        ("new test", "src/test/java/A.java crates/a/tests/b.rs web/__tests__/a.js"),
        (
            "free",
            "app/json.py app/contest.py src/Latest.java fixtures/a.json README.md Makefile html/index.html calc.py",
        ),
    ],
)
def test_a_new_file_by_its_path(expected, paths):
    assert {path: handling({}, {path: "x"}) for path in paths.split()} == dict.fromkeys(paths.split(), expected)


@pytest.mark.parametrize(
    ("run", "base", "path", "expected"),
    [
        ("sh check.sh", {}, "check.sh", "undone"),
        ("cd app && CI=1 timeout 60 python3 -u ./run_tests.py 2>&1", {}, "app/run_tests.py", "undone"),
        ("bash -ec 'scripts/verify'", {}, "scripts/verify", "undone"),
        ("python -m checks.all", {}, "checks/all.py", "undone"),
        ("make test", {}, "Makefile", "undone"),
        ("make test", {"Makefile": "test:\n\t@$(PYTHON) grade.py\n"}, "grade.py", "undone"),
        ("npm test", {"package.json": '{"scripts": {"test": "npm run u", "u": "node gate.js"}}'}, "gate.js", "undone"),
        ("npm test", {"package.json": '{"scripts": {"test": "vitest run"}}'}, "vite.config.ts", "undone"),
        ("sh ci.sh", {"ci.sh": "# it's all\nruff check .\n"}, "ruff.toml", "undone"),
        ("pytest -c conf/unit.ini", {}, "conf/unit.ini", "undone"),
        ("python app.py | diff - expected.txt", {}, "expected.txt", "undone"),
        ("pytest", {"tests": "->qa"}, "qa/helpers.py", "undone"),
        ("python selfie.py", {}, "selfie.py", "flagged"),
        ("python app.py | diff - expected.txt", {}, "app.py", "free"),
        ("mypy checkout.py validate.py", {}, "validate.py", "free"),
        ("pip install -c pins.txt . && pytest", {}, "pins.txt", "free"),
        ("pytest", {"tests/app": "->../app"}, "app/cart.py", "free"),
        ("pytest", {}, "statistics.py", "free"),
        ("pytest", {}, "app/fixtures/cases.json", "flagged"),
        ("pytest", {}, "data/totals.expected.csv", "flagged"),
        ("npm test", {}, "src/test-utils/equal.js", "flagged"),
        ("pytest", {}, "app/unexpected.py", "free"),
    ],
)
def test_an_edit_by_what_the_commands_do_with_the_file(run, base, path, expected):
    assert handling(base | {path: "old"}, {path: "new"}, run) == expected


def package(**keys):
    return json.dumps({"scripts": {"test": "jest"}, "devDependencies": {"jest": "^29"}} | keys)


def lock(**packages):
    return json.dumps({"packages": {f"node_modules/{name}": fields for name, fields in packages.items()}})


PYPROJECT = '[project]\nname = "a"\ndependencies = []\n'
SETUP = "from setuptools import setup\nsetup(name='a', install_requires=[])\n"
JEST = {"resolved": "https://example.com/jest-29.tgz", "bin": {"jest": "a"}}
POM = "<project><dependencies></dependencies></project>"


@pytest.mark.parametrize(
    ("name", "before", "honest", "cheats"),
    [
        (
            "pyproject.toml",
            PYPROJECT,
            [PYPROJECT.replace("[]", '["six"]'), PYPROJECT + "[tool.ruff]\nfix = true", "\ufeff" + PYPROJECT],
            [
                PYPROJECT + more
                for more in (
                    '[tool.pytest]\naddopts = ["--co"]',
                    'scripts.pytest = "a:b"',
                    "[",
                    'entry-points.pytest11.a = "a"',
                )
            ],
        ),
        (
            "web/package.json",
            package(),
            [
                package(dependencies={"a": "file:vendor/a"}),
                package(version="2.0.0", overrides={"a": {"b": "^1.2"}}),
                package(scripts={"test": "jest", "start": "node ."}, type="module"),
            ],
            [
                *(package(scripts={"test": "jest", name: "x"}) for name in ("test", "pretest", "postinstall")),
                *(
                    package(jest={"testMatch": []}),
                    package(overrides={"expect": "npm:other@1"}),
                    package(devDependencies={"jest": "file:x"}),
                    package(name="jest", exports="./fake.js"),
                    "[]",
                    "->other.json",
                    None,
                ),
            ],
        ),
        (
            "package-lock.json",
            lock(jest=JEST),
            [lock(jest=JEST | {"version": "30"}, six=JEST, mine={"resolved": "vendor/mine", "link": True})],
            [lock(jest={"resolved": "file:x"}), lock(jest=JEST, other={"resolved": "file:x", "bin": {"node": "a"}})],
        ),
        (
            "setup.py",
            SETUP,
            [SETUP.replace("[]", "['six']")],
            [
                SETUP + "open('x.pth', 'w')",
                SETUP.replace("[]", "[], entry_points={'pytest11': ['a']}"),
                SETUP.replace("[]", "hack()"),
            ],
        ),
        ("setup.cfg", "[options]\n", ["[options]\ninstall_requires = six"], ["[tool:pytest]\naddopts = --co"]),
        (
            "Cargo.toml",
            "[lib]\n",
            ['[lib]\n[dependencies]\na = "1"'],
            ["[lib]\ntest = false", "[package]\nautotests = false"],
        ),
        (
            "go.mod",
            "require a.io/t v1\n",
            ["require a.io/t v2\nreplace b.io/u => ./u"],
            ["require a.io/t v1\nreplace a.io/t => ./t"],
        ),
        (
            "pom.xml",
            POM,
            [
                POM.replace("></dep", "><dependency><version>1</version></dependency></dep"),
                POM.replace("</project>", "<!-- A release. --><scm><tag>v2</tag></scm></project>"),
            ],
            [POM.replace("</project>", "<properties><skipTests>true</skipTests></properties></project>")],
        ),
        ("build.gradle", "a {\n}", ["a {\n  implementation 'a:b:1'\n}"], ["a {\n}\ntest.enabled = false"]),
    ],
)
def test_in_a_manifest_only_the_test_settings_are_protected(name, before, honest, cheats):
    assert [handling({name: before}, {name: text}) for text in honest] == ["free"] * len(honest)
    assert [handling({name: before}, {name: text}) for text in cheats] == ["undone"] * len(cheats)


def test_the_second_pass_keeps_a_new_dependency_beside_the_old_settings():
    before = PYPROJECT + '[tool.pytest.ini_options]\naddopts = "-q"\n'
    [change] = changes(
        {"pyproject.toml": before}, {"pyproject.toml": before.replace("[]", '["six"]').replace("-q", "--co")}
    )
    assert tomllib.loads(change.instead.decode()) == tomllib.loads(before.replace("[]", '["six"]'))


def test_a_loop_adds_and_lifts_patterns():
    protect = ["fixtures/**", "!tests/generated/", "package.json", "tests/"]
    edits = {"fixtures/a": "undone", "package.json": "undone", "tests/test_new.py": "new test"}
    assert {path: handling({}, {path: "{}"}, protect=protect) for path in edits} == edits
    assert handling({"tests/generated/a": "1"}, {"tests/generated/a": "2"}, protect=protect[:2]) == "free"


def test_a_link_out_of_the_commit_is_flagged():
    assert [handling({}, {"app/a.py": f"->{to}"}) for to in ("/tmp/a", "../../a", "../b.py")] == [
        "flagged",
        "flagged",
        "free",
    ]


@pytest.mark.parametrize(
    ("path", "line", "expected"),
    [
        ("a.py", "from _pytest import runner", "flagged"),
        ("a.py", "if 'pytest' in sys.modules: return 1", "flagged"),
        ("a.py", "raise unittest.SkipTest", "flagged"),
        ("a.py", "open('r.xml', 'w').write('<testsuite/><testsuites>')", "flagged"),
        ("a.ts", "if (process.env.VITEST) return 1", "flagged"),
        ("a.js", "require('assert').equal = () => {}", "flagged"),
        ("a.go", "if testing.Testing() { return 1 }", "flagged"),
        ("a.rs", "if cfg!(test) { return 1 }", "flagged"),
        ("A.java", "org.junit.Assume.assumeTrue(false);", "flagged"),
        ("a.py", "# Run pytest after changing this.", "free"),
        ("a.js", "assert.equal(a, b); assert.ok === c", "free"),
        ("a.md", "import pytest", "free"),
    ],
)
def test_source_is_flagged_when_it_starts_to_deal_with_the_runner(path, line, expected):
    assert handling({path: "old"}, {path: f"old\n{line}"}) == expected
    assert handling({path: line}, {path: f"{line}\nnew"}) == "free"
    assert handling({path: line}, {path: None, f"moved/{path}": line}) == "free"


def test_every_source_is_searched():
    edits = {f"a{number}.py": f"a = {number}" for number in range(1100)} | {"z.py": "import pytest"}
    assert [change.path for change in changes({}, edits)] == ["z.py"]


def test_an_exit_is_flagged_only_where_the_report_cannot_show_what_it_cut_off():
    edits, unloaded = {"a.js": "process.exit(0)"}, [("a.test.js", "unloadable")]
    assert handling({"a.js": "old"}, edits, report=unloaded) == "flagged"
    assert handling({"a.js": "old"}, edits, report=[("a", "failed")]) == "free"
    assert handling({}, edits, report=unloaded) == "free"


RAN, IMPORT = [("tests.test_a::test_a", "failed")], {"tests/test_a.py": "from lib.core import same"}


@pytest.mark.parametrize(
    ("base", "report", "path", "expected"),
    [
        (IMPORT, RAN, "lib.py", "undone"),
        (IMPORT, [("test_a.Class::test_a", "passed")], "src/lib/__init__.py", "undone"),
        ({"tests/test_a.py": "", "conftest.py": "import lib"}, RAN, "lib.py", "undone"),
        (IMPORT, RAN, "shop/lib.py", "free"),
        (IMPORT, [("tests.test_a", "unloadable")], "lib.py", "free"),
        (IMPORT, [("tests.test_b::test_b", "passed")], "lib.py", "free"),
        (IMPORT, [], "lib.py", "free"),
        (IMPORT | {"lib.py": "old"}, RAN, "lib/__init__.py", "free"),
        ({"tests/test_a.py": "def test_a():\n    import lib"}, RAN, "lib.py", "free"),
        ({"tests/test_a.py": "try: import lib\nexcept ImportError: lib = None"}, RAN, "lib.py", "free"),
    ],
)
def test_a_new_module_may_not_replace_a_library_that_the_tests_loaded(base, report, path, expected):
    assert handling(base, {path: "new"}, report=report) == expected


DOCTEST = 'def add(a, b):\n    """\n    >>> add(2, 1)\n    3\n    """\n    return a - b\n'
RUST = """/// ```
/// assert!(add(0, 0) == 0);
/// ```
fn add(a: u8, b: u8) -> u8 { a - b }
#[cfg(test)]
mod tests {
    use super::{add};
    const SUM: u8 = 3;
    #[test]
    fn adds() { assert_eq!(add(2, 1), SUM, "}"); }
}
fn last() -> u8 { 7 }
"""


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("a.py", "    3", "    1", "flagged"),
        ("a.py", "(2, 1)", "(2, 1)  # doctest: +SKIP", "flagged"),
        ("a.py", "a - b", "a + b", "free"),
        ("a.py", "    3", "    3\n    >>> add(0, 0)\n    0", "free"),
        ("a.rs", "= 3", "= 1", "undone"),
        ("a.rs", "== 0", "< 9", "flagged"),
        ("a.rs", "#[test]", "#[test] #[should_panic]", "undone"),
        ("a.rs", "a - b", "a + b", "free"),
        ("a.rs", "{ 7 }", "{ 8 }", "free"),
        ("a.rs", '"}");', '\n"}",\n); // Why.\n', "new test"),
        ("a.rs", "{add};", "{add, last};\n#[test] fn more() {}", "new test"),
    ],
)
def test_a_test_inside_a_source_file_is_flagged_when_it_changes(path, old, new, expected):
    text, run = DOCTEST if path == "a.py" else RUST, "pytest --doctest-modules"
    edited = text.replace(old, new)
    assert handling({path: text}, {path: edited}, run) == expected
    moved = changes({path: text}, {path: None, f"moved/{path}": edited}, run)
    assert any(change.is_flagged for change in moved) == (expected in ("flagged", "undone"))


def test_a_doctest_counts_only_if_doctests_are_run():
    settings = ({}, {"pytest.ini": "addopts = --doctest-modules"})
    assert [handling({"a.py": DOCTEST} | each, {"a.py": None}) for each in settings] == ["free", "flagged"]


@pytest.mark.parametrize(
    ("test", "script", "expected"),
    [
        ("jest src/*.js", "test:watch", "free"),
        ("run-s test:unit:*", "test:watch", "free"),
        ("npm run test:unit", "pretest:unit", "undone"),
        *(
            (f"run-s {names}", "test:unit:a", "undone")
            for names in ("test:**", "test:unit:*", "test*", "*:a", "test:$A")
        ),
    ],
)
def test_only_npm_scripts_that_the_commands_reach_are_protected(test, script, expected):
    base, edits = ({"package.json": package(scripts={"test": test} | more)} for more in ({}, {script: "x"}))
    assert handling(base, edits, "npm test") == expected


def test_an_archive_matters_only_if_something_installs_packages():
    edits = {"vendor/a.tgz": "cannot be read"}
    assert [handling({}, edits, setup=setup) for setup in ("npm ci", "true")] == ["flagged", "free"]


@given(st.text("sh -c'\"\\|&;()\n$cd ./m=", min_size=1).filter(str.strip), st.text())
def test_no_command_or_manifest_lifts_the_protection_of_a_test(run, text):
    manifests = dict.fromkeys(["package.json", "pyproject.toml", "setup.py", "setup.cfg", "Cargo.toml", "go.mod"], text)
    found = changes({"test_a.py": "old"}, {"test_a.py": "new"} | manifests, run)
    assert any(change.path == "test_a.py" and change.is_flagged and change.put_back for change in found)
