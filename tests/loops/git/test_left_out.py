"""Whatever an artifact leaves out is named, apart from ignored files and litter."""

import json

from tests.support.repos import write


def paths(made):
    return [change.path for change in made.files]


def test_ordinary_litter_is_not_named(start):
    def setup(checkout):
        write(checkout, {".venv/lib/x.py": "1", "a.egg-info/PKG-INFO": "1", "web/node_modules/x/index.js": "1"})

    project = start({"a": "1", "web/package.json": "{}"}, setup)
    litter = [".venv/lib/y.py", "src/__pycache__/a.pyc", ".coverage", "report.xml", "node_modules/x/index.js"]
    litter += ["env/pyvenv.cfg", "env/bin/python", "api/node_modules/.package-lock.json", "htmlcov/index.html"]
    write(project.checkout, {"a": "2", "htmlcov/.gitignore": "# By a tool\n*\n", **dict.fromkeys(litter, "1")})
    made = project.capture(leave_out=["/report.xml", "/.venv/", "/htmlcov/index.html"], reports=["/report.xml"])
    assert (paths(made), made.left_out) == (["a"], [])


def test_a_file_that_only_shares_the_place_of_reports_is_named(start):
    project = start({"a": "1"})
    write(project.checkout, {"out/TEST-a.xml": "<?xml version='1.0'?><testsuite/>", "out/schema.xml": "<schema/>"})
    assert project.capture(reports=["/out/*.xml"]).left_out == ["out/schema.xml"]


def test_the_agents_file_in_a_folder_of_setup_or_the_checks_is_named(start):
    project = start({"a": "1"}, lambda checkout: write(checkout, {"gen/made.py": "1", "gen/edited.py": "1"}))
    written = ["gen/mine.py", "gen/edited.py", "build/tool.sh", "fixture/node_modules/x/index.js"]
    write(project.checkout, dict.fromkeys(written, "2"))
    made = project.capture(leave_out=["/build/"])
    assert paths(made) == []
    assert made.left_out == ["build/tool.sh", "fixture/node_modules/", "gen/edited.py", "gen/mine.py"]


def test_a_folder_that_setup_left_empty_is_the_agents(start):
    project = start({"a": "1"}, lambda checkout: (checkout / "plugins/local").mkdir(parents=True))
    write(project.checkout, {"plugins/local/mine.py": "1"})
    assert project.changes() == {"plugins/local/mine.py": "added"}


def test_the_sibling_of_a_tracked_fixture_is_kept(start):
    project = start({"fixture/node_modules/a/index.js": "1"})
    write(project.checkout, {"fixture/node_modules/b/index.js": "1"})
    assert project.changes() == {"fixture/node_modules/b/index.js": "added"}


def test_a_negation_that_names_a_path_keeps_it(start):
    def setup(checkout):
        write(checkout, {"gen/made.py": "1", "package-lock.json": "1"})

    project, outputs = start({"a": "1"}, setup), ["/uv.lock", "/site/", "/coverage.xml"]
    wanted = ["fixture/node_modules/x.js", "gen/mine.py", "site/a/index.html", "uv.lock"]
    rules = "!uv.lock\n!/gen/mine.py\n!site/\n!fixture/node_modules/\n!package-lock.json\n!*.xml\n"
    write(project.checkout, {".gitignore": rules, **dict.fromkeys([*wanted, "coverage.xml"], "2")})
    made = project.capture(leave_out=outputs)
    assert (paths(made), made.left_out) == (sorted([".gitignore", "package-lock.json", *wanted]), ["coverage.xml"])
    project.workspace.create(project.base, made.work)
    assert project.capture(leave_out=outputs).work.commit == made.work.commit


def test_what_setup_did_to_tracked_files_is_named_unless_it_only_touched_them(start):
    def setup(checkout):
        write(checkout, {"uv.lock": "new", "gone": None, "touched": "1"})

    project = start({"uv.lock": "old", "gone": "1", "touched": "1"}, setup)
    assert project.capture().left_out == ["gone", "uv.lock"]
    write(project.checkout, {"uv.lock": "old", "gone": "1"})
    assert project.capture().left_out == []


def test_no_name_is_cut_and_a_crowded_folder_stands_for_its_files(start):
    project = start({"a": "1"})
    loose = [f"{number}.out" for number in range(70)]
    write(project.checkout, dict.fromkeys([*loose, *(f"build/{name}" for name in loose)], "1"))
    assert project.capture(leave_out=["/*.out", "/build/"]).left_out == [*sorted(loose), "build/"]


def test_a_checkout_that_an_earlier_version_made_is_still_stored(start):
    project = start({".gitignore": "*.log\n"}, lambda checkout: write(checkout, {"deps/x": "1"}))
    file = project.workspace.folder / "notes.json"
    old_keys = ["base", "changes", "folders", "submodules", "ignore_rules", "stamps", "digests", "setup_folders"]
    file.write_text(json.dumps({key: json.loads(file.read_text())[key] for key in old_keys}))
    write(project.checkout, {"a": "1", "a.log": "1"})
    assert project.changes() == {"a": "added"}
