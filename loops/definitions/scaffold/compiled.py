"""The recipes for Rust, Go and JVM projects, whose build tools fetch what they need and honour their own lock files."""

import os
import re
import shutil

from loops.definitions.scaffold.manifests import read_text, read_toml, table
from loops.definitions.scaffold.recipe import Project, ProposedCheck, Recipe

GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")


def cargo(project: Project) -> Recipe | None:
    if not project.has("Cargo.toml"):
        return None
    setup = project.inside("cargo fetch")
    # In a member of a workspace, `--workspace` would test all the others too.
    scope = " --workspace" if not project.place or "workspace" in read_toml(project.folder / "Cargo.toml") else ""
    nextest = read_toml(project.folder / ".config" / "nextest.toml")
    for profile in ("ci", "default"):
        path = table(nextest, "profile", profile, "junit").get("path")
        is_usable = isinstance(path, str) and re.fullmatch(r"[\w-]+\.xml", path) and "store" not in nextest
        if is_usable and shutil.which("cargo-nextest"):
            run = f"cargo nextest run{scope} --no-fail-fast --profile {profile}"
            note = "cargo nextest runs no doctests. If you have any, add a check that runs `cargo test --doc`."
            return Recipe((ProposedCheck("cargo", run, f"target/nextest/{profile}/{path}"),), setup, (note,))
    hint = "run cargo nextest with `junit.path` in its profile and name that report in `junit`"
    return Recipe((ProposedCheck("cargo", f"cargo test{scope} --no-fail-fast", junit_hint=hint),), setup)


def go(project: Project) -> Recipe | None:
    if not project.has("go.mod"):
        return None
    setup = () if project.has("vendor/modules.txt") else project.inside("go mod download")
    if shutil.which("gotestsum"):
        return Recipe((ProposedCheck("go", "gotestsum --junitfile junit-go.xml ./...", "junit-go.xml"),), setup)
    hint = "run `gotestsum --junitfile junit-go.xml ./...` and set `junit: junit-go.xml`"
    return Recipe((ProposedCheck("go", "go test ./...", junit_hint=hint),), setup)


def jvm(project: Project) -> Recipe | None:
    """Returns the recipe for Maven or Gradle. A project with both builds is tested once, with Maven if possible."""
    can_run_maven = _wrapper(project, "mvnw") or shutil.which("mvn")
    if project.has("pom.xml") and (can_run_maven or not project.has(*GRADLE_FILES)):
        run = f"{_wrapper(project, 'mvnw') or 'mvn'} --batch-mode --fail-at-end test{_module_options(project)}"
        return Recipe((ProposedCheck("maven", run, "**/target/surefire-reports/TEST-*.xml"),))
    if project.has(*GRADLE_FILES):
        # Without `cleanTest` and `--no-build-cache`, Gradle may report earlier results and run nothing.
        options = "--no-daemon --no-build-cache --console=plain --continue"
        run = f"{_wrapper(project, 'gradlew') or 'gradle'} {options} cleanTest test"
        return Recipe((ProposedCheck("gradle", run, "**/build/test-results/**/TEST-*.xml"),))
    return None


def _module_options(project: Project) -> str:
    """Returns the options with which a module of a larger Maven build is built with the modules that it needs."""
    options = ""
    for above in list(project.upwards())[1:]:
        module = project.folder.relative_to(above.folder).as_posix()
        if re.fullmatch(r"\w[\w./-]*", module) and f"<module>{module}</module>" in read_text(above.folder / "pom.xml"):
            options = f" --file {os.path.relpath(above.folder / 'pom.xml', project.folder)} -pl {module} --also-make"
    return options


def _wrapper(project: Project, name: str) -> str:
    """Returns the command for the nearest wrapper script of this name, or "" if the repository has none."""
    for above in project.upwards():
        if above.has(name):
            path = f"{os.path.relpath(above.folder, project.folder)}/{name}"
            return path if os.access(above.folder / name, os.X_OK) else f"sh {path}"
    return ""
