"""Package managers in the sandbox: a home of its own, the operator's registry configuration, and a private cache."""

import os
import zipfile
from pathlib import Path

import pytest

from harnesses.sandbox.registry import backend_of
from tests.support import needs
from tests.support.repos import write

pytestmark = [pytest.mark.slow, pytest.mark.thorough]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A scratch home folder, which also holds each test's registry."""
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")))
    monkeypatch.setenv("HOME", str(tmp_path / "operator"))
    return tmp_path / "operator"


@pytest.fixture
def caches(shell, boxed):
    """Runs the script, and returns the private folder."""

    def run(script, **env):
        outcome = shell(script, boxed, **env)
        assert outcome.exit_code == 0, outcome.output
        return Path(boxed.private)

    return run


def test_pip(caches, checkout, boxed):
    needs.downloads()
    caches("python3 -m venv v && v/bin/pip install six && v/bin/pip cache dir > where")
    assert list(checkout.glob("v/lib/*/site-packages/six.py"))
    assert (checkout / "where").read_text() == f"{backend_of(boxed).view(boxed).private}/cache/pip\n"


def test_npm(caches):
    needs.downloads()
    needs.program("npm")
    assert (caches("npm init -y && npm install is-odd && npm ci") / "cache/npm/_cacache").exists()


def test_cargo(caches, home, checkout):
    needs.program("cargo")
    crate = '[package]\nname = "{}"\nversion = "1.0.0"\n'.format
    config = f'[source.crates-io]\nreplace-with = "mine"\n[source.mine]\ndirectory = "{home}/crates"\n'
    write(home, {".cargo/config.toml": config, "crates/lib/.cargo-checksum.json": '{"files": {}}'})
    write(home, {"crates/lib/Cargo.toml": crate("lib"), "crates/lib/src/lib.rs": ""})
    write(checkout, {"Cargo.toml": crate("app") + '[dependencies]\nlib = "1"\n', "src/lib.rs": "extern crate lib;"})
    assert (caches("cargo check --offline", RUSTUP_HOME=os.environ["RUSTUP_HOME"]) / "cargo/.package-cache").exists()


def test_go(caches, home):
    needs.program("go")
    versions, module = "proxy/example.com/lib/@v", "module example.com/lib\n"
    write(home, {".config/go/env": f"GOPROXY=file://{home}/proxy\nGOSUMDB=off\n"})
    write(home / versions, {"list": "v1.0.0\n", "v1.0.0.mod": module, "v1.0.0.info": '{"Version": "v1.0.0"}'})
    with zipfile.ZipFile(home / versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.com/lib@v1.0.0/go.mod", module)
        archive.writestr("example.com/lib@v1.0.0/lib.go", "package lib\n")
    private = caches("go mod init app && go get example.com/lib@v1.0.0 && go build example.com/lib")
    assert (private / "cache/go/pkg/mod/example.com/lib@v1.0.0").exists()


def test_maven(caches, home, checkout):
    needs.program("mvn")
    pom = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>".format
    parent = "<groupId>a</groupId><artifactId>b</artifactId><version>1</version>"
    mirror = f"<mirror><id>mine</id><mirrorOf>*</mirrorOf><url>file://{home}/maven</url></mirror>"
    write(home, {".m2/settings.xml": f"<settings><mirrors>{mirror}</mirrors></settings>"})
    write(home, {"maven/a/b/1/b-1.pom": pom(parent)})
    write(checkout, {"pom.xml": pom(f"<parent>{parent}</parent><artifactId>c</artifactId>")})
    # Java takes the home folder from the user's entry, which a sandbox writes only for root.
    private = caches("mvn -q -B validate", MAVEN_OPTS=f"-Duser.home={home}" if os.getuid() else "")
    assert (private / "cache/maven/repository/a/b/1/b-1.pom").exists()
