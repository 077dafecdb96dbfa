from loops.git.objects import Store
from tests.support.repos import git, write

SECRET = "s3cret-value"


def test_a_secret_reaches_no_object_and_no_report(start):
    project = start({"settings": "old", "a": "1"})
    write(project.checkout, {"settings": f"key={SECRET}", "new": SECRET, f"{SECRET}/x": "1", "a": "2"})
    write(project.checkout, {f"{SECRET}/.coverage": ""})
    (project.checkout / "link").symlink_to(SECRET)
    made = project.capture(message=f"Use {SECRET}", secrets=[SECRET])
    assert made.withheld == ["link", "new", "[redacted]/x", "settings"]
    assert SECRET not in repr(made)
    clean = project.open(made)
    assert [(clean / name).read_text() for name in ("settings", "a")] == ["old", "2"]
    objects = Store(clean / ".git").run("cat-file", "--batch-all-objects", "--batch")
    assert made.work.commit.encode() in objects
    assert SECRET.encode() not in objects


def test_work_goes_on_once_the_secret_is_removed(start):
    project = start({"a": "1"})
    write(project.checkout, {"a": SECRET})
    assert project.capture(secrets=[SECRET]).work == project.base
    assert project.capture(secrets=[SECRET]).withheld == ["a"]
    write(project.checkout, {"a": "2"})
    made = project.capture(secrets=[SECRET])
    assert made.withheld == []
    assert git(project.open(made), "show", "HEAD:a") == "2"


def test_short_values_and_those_that_the_file_held_at_the_base_do_not_count(start):
    project = start({"had": SECRET, f"{SECRET}.txt": "1"})
    write(project.checkout, {"had": f"{SECRET} more", f"{SECRET}.txt": "2", "short": "abc", "copy": SECRET})
    assert project.capture(secrets=[SECRET, "abc", ""]).withheld == ["copy"]


def test_a_secret_is_found_whatever_its_line_endings_or_declared_encoding(start):
    project = start({".gitattributes": "wide working-tree-encoding=UTF-16\n"})
    write(project.checkout, {"key": "first\r\nsecond", "wide": "first\nsecond".encode("utf-16")})
    assert project.capture(secrets=["first\nsecond\n"]).withheld == ["key", "wide"]


def test_a_secret_stored_after_the_work_was_made_is_withheld_from_then_on(start):
    project = start({"a": "1"})
    write(project.checkout, {"a": SECRET})
    project.workspace.create(project.base, project.capture().work)
    assert project.capture(secrets=[SECRET]).work == project.base
