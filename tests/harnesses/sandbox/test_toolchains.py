"""Package managers in the sandbox: the operator's registry settings, the run's proxy, and a private cache."""

import hashlib
import json
import os
import shutil
import zipfile
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harnesses.protocol.containment import Network
from harnesses.sandbox.registry import backend_of
from tests.support import needs
from tests.support.loopback import Double
from tests.support.repos import write

pytestmark = [pytest.mark.slow, pytest.mark.thorough]

# An address that is reserved for documentation.
REGISTRY = "http://198.51.100.10"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A scratch home folder."""
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")))
    monkeypatch.setenv("HOME", str(tmp_path / "operator"))
    return tmp_path / "operator"


class Serving(SimpleHTTPRequestHandler):
    def translate_path(self, path):
        return f"{self.server.double.home}{urlsplit(path).path}"

    def log_message(self, *_):
        pass


@pytest.fixture
def upstream():
    """The double of a company's proxy for plain HTTP. It answers from its own folder, so REGISTRY is never dialled."""
    with Double() as double:
        double.url = double.serve(Serving)
        yield double


@pytest.fixture
def served(upstream):
    return upstream.home


@pytest.fixture
def caches(shell, boxed, upstream):
    """Runs the script with the network of a trusted base, and returns the private folder."""

    def run(script, **env):
        filtered = replace(boxed, network=Network("allowed_hosts", any_public_host=True))
        outcome = shell(script, filtered, http_proxy=upstream.url, **env)
        assert outcome.exit_code == 0, outcome.output
        assert outcome.hosts_reached and not outcome.hosts_refused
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


def test_cargo(caches, home, checkout, served):
    needs.program("cargo")
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'.format
    write(home, {"lib-1.0.0/Cargo.toml": manifest("lib"), "lib-1.0.0/src/lib.rs": ""})
    crate = Path(shutil.make_archive(str(served / "lib"), "gztar", home, "lib-1.0.0"))
    digest = hashlib.sha256(crate.read_bytes()).hexdigest()
    entry = {"name": "lib", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    write(served, {"config.json": json.dumps({"dl": REGISTRY + "/{crate}.tar.gz"}), "3/l/lib": json.dumps(entry)})
    config = f'[source.crates-io]\nreplace-with = "mine"\n[source.mine]\nregistry = "sparse+{REGISTRY}/"\n'
    write(home, {".cargo/config.toml": config})
    write(checkout, {"Cargo.toml": manifest("app") + '[dependencies]\nlib = "1"\n', "src/lib.rs": "extern crate lib;"})
    private = caches("cargo check", RUSTUP_HOME=os.environ["RUSTUP_HOME"])
    assert list(private.glob("cargo/registry/cache/*/lib-1.0.0.crate"))


def test_go(caches, home, served):
    needs.program("go")
    versions, module = served / "example.com/lib/@v", "module example.com/lib\n"
    write(home, {".config/go/env": f"GOPROXY={REGISTRY}\nGOSUMDB=off\n"})
    write(versions, {"list": "v1.0.0\n", "v1.0.0.mod": module, "v1.0.0.info": '{"Version": "v1.0.0"}'})
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.com/lib@v1.0.0/go.mod", module)
        archive.writestr("example.com/lib@v1.0.0/lib.go", "package lib\n")
    private = caches("go mod init app && go get example.com/lib@v1.0.0 && go build example.com/lib")
    assert (private / "cache/go/pkg/mod/example.com/lib@v1.0.0").exists()


def test_maven(caches, home, checkout, served):
    needs.program("mvn")
    pom = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>".format
    parent = "<groupId>a</groupId><artifactId>b</artifactId><version>1</version>"
    mirror = f"<mirror><id>mine</id><mirrorOf>*</mirrorOf><url>{REGISTRY}</url></mirror>"
    write(home, {".m2/settings.xml": f"<settings><mirrors>{mirror}</mirrors></settings>"})
    write(served, {"a/b/1/b-1.pom": pom(parent)})
    write(checkout, {"pom.xml": pom(f"<parent>{parent}</parent><artifactId>c</artifactId>")})
    # Java takes the home folder from the user's entry, which a sandbox writes only for root.
    private = caches("mvn -q -B validate", MAVEN_OPTS=f"-Duser.home={home}" if os.getuid() else "")
    assert (private / "cache/maven/repository/a/b/1/b-1.pom").exists()
