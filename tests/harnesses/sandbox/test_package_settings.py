"""The operator's package settings apply in every run, and their logins only where the spec allows."""

import configparser
import tomllib
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from harnesses.protocol.containment import Network
from harnesses.sandbox import caches, file_access, package_settings, settings_copies
from tests.support.repos import write

SETTINGS = {
    ".config/pip/pip.conf": "[global]\n# old: dummy\nindex-url = https://me:dummy@pip.test/simple\n"
    "extra-index-url =\n  https://dummy@more.test:8443/simple\nproxy = http://me:dummy@proxy.test:3128\n",
    ".npmrc": "registry=https://npm.test/\n//npm.test/:_authToken=dummy\n//npm.test/:_password = dummy\n_auth=dummy\n"
    'key="dummy"\n@tokens:registry=https://scope.test/\n',
    ".yarnrc": 'registry "https://yarn1.test"\n"//yarn1.test/:_authToken" "dummy"\n',
    ".yarnrc.yml": 'npmRegistryServer: "https://yarn.test"\nnpmAuthToken: dummy\nnpmScopes:\n'
    '  a:\n    npmAuthIdent: >\n      me:dummy\n  b: {npmAuthToken: "dummy", npmAlwaysAuth: true}\n',
    ".config/uv/uv.toml": '[[index]]\nurl = "https://me:dummy@uv.test/simple" # dummy\n',
    ".cargo/config.toml": '[registries]\na = {index = "sparse+https://cargo.test/", token = "dummy"}\n'
    "[registry]\ntoken = '''\ndummy'''\n",
    ".cargo/credentials.toml": '[registry]\ntoken = "dummy"\n',
    ".config/mise/config.toml": '[env]\nDATABASE = "dummy"\n[tools]\nnode = "22"\n',
    ".config/go/env": "GOPROXY=https://me:dummy@go.test,direct\n",
    ".m2/settings.xml": '<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><!-- dummy --><servers><server>'
    "<configuration><value>dummy</value></configuration></server></servers><mirrors><mirror><url>https://maven.test/"
    "</url></mirror></mirrors><profiles><profile><properties><gpg.passphrase>dummy</gpg.passphrase></properties>"
    "</profile></profiles></settings>",
    ".gradle/gradle.properties": "org.gradle.jvmargs=-Xmx1g\nmirror=https\\://gradle.test/\ngpr.key=dummy\nmine=dummy\n",
    ".gradle/init.d/mirror.gradle": 'maven { url "https://init.test/"\n credentials(Header) { value = "dummy" } }\n',
    ".netrc": "machine pip.test login me password dummy\nmachine forge.test login me password other\n",
}
SEARCH = "grep -Rsl dummy $HOME/ $CARGO_HOME/ $GRADLE_USER_HOME/ | wc -l"


@pytest.fixture
def home(tmp_path, monkeypatch):
    write(tmp_path / "home", SETTINGS)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def test_the_hosts_are_those_of_registries(home):
    env = {
        "PIP_INDEX_URL": "http://me:p@127.0.0.1:3141/",
        "DATABASE_URL": "https://db.test",
        "PIP_PROXY": "http://p.test",
    }
    names = ("cargo", "go", "gradle", "init", "maven", "npm", "pip", "scope", "uv", "yarn", "yarn1")
    found = {host for host in package_settings.hosts(home, env) if host.endswith(".test") or ":" in host}
    assert found >= {*(f"{name}.test" for name in names), "more.test:8443", "localhost:3141"}
    assert not {"db.test", "p.test", "proxy.test:3128", "forge.test", "maven.apache.org"} & {
        *package_settings.hosts(home, env)
    }


def test_settings_without_their_logins_are_still_valid(home):
    files = [file for file in package_settings.find(home) if home in file.path.parents]
    texts = {str(file.path.relative_to(home)): file.without_logins or "" for file in files}
    assert texts.keys() == SETTINGS.keys()
    assert [name for name, text in texts.items() if "dummy" in text] == []
    pip = configparser.ConfigParser()
    pip.read_string(texts[".config/pip/pip.conf"])
    assert pip["global"]["extra-index-url"].split() == ["https://more.test:8443/simple"]
    assert texts[".npmrc"] == "registry=https://npm.test/\n@tokens:registry=https://scope.test/\n"
    assert yaml.safe_load(texts[".yarnrc.yml"])["npmScopes"]["b"] == {"npmAuthToken": "", "npmAlwaysAuth": True}
    assert tomllib.loads(texts[".cargo/config.toml"])["registries"]["a"]["index"] == "sparse+https://cargo.test/"
    assert tomllib.loads(texts[".config/mise/config.toml"]) == {"tools": {"node": "22"}}
    assert "https://maven.test/" in "".join(ElementTree.fromstring(texts[".m2/settings.xml"]).itertext())
    assert texts[".gradle/gradle.properties"].split()[::2] == ["org.gradle.jvmargs=-Xmx1g", "gpr.key="]


def test_only_a_run_that_may_has_the_logins_and_it_leaves_none_behind(shell, boxed, home):
    setup = replace(boxed, has_registry_logins=True)
    assert shell(SEARCH, boxed).output.strip() == "0"
    script = "cd; echo fund=false >> .npmrc; cat .netrc $CARGO_HOME/credentials.toml; grep -c dummy .npmrc"
    netrc = "machine pip.test login me password dummy\n"
    assert shell(script, setup).output == netrc + SETTINGS[".cargo/credentials.toml"] + "4\n"
    left = [path for path in Path(boxed.private).rglob("*") if path.is_file() and b"dummy" in path.read_bytes()]
    assert left == []
    assert shell(f"{SEARCH} | tr -d ' '; tail -1 ~/.npmrc", boxed).output == "0\nfund=false\n"


def test_logins_that_a_killed_run_left_are_gone_before_the_next(shell, boxed, home):
    caches.prepare(Path(boxed.private), home)
    file_access.own_home(boxed).mkdir()
    never_left = settings_copies.provided(replace(boxed, has_registry_logins=True), home, file_access.own_home(boxed))
    never_left.__enter__()
    assert "dummy" in (file_access.own_home(boxed) / ".npmrc").read_text()
    assert shell(SEARCH, boxed).output.strip() == "0"


def test_settings_that_are_linked_from_a_shown_folder_have_no_logins_there_either(shell, boxed, home):
    (home / "dotfiles").mkdir()
    (home / ".npmrc").symlink_to((home / ".npmrc").rename(home / "dotfiles/npmrc"))
    outcome = shell("head -qn2 ~/.npmrc ~/dotfiles/*", replace(boxed, readable=[f"{home}/dotfiles"]))
    assert outcome.output == "registry=https://npm.test/\n@tokens:registry=https://scope.test/\n" * 2


def test_a_tool_uses_the_runs_proxy_and_not_the_one_in_its_settings(shell, boxed, home):
    script = "grep -c proxy ~/.config/pip/pip.conf"
    assert shell(script, boxed).output == "1\n"
    assert shell(script, replace(boxed, network=Network("allowed_hosts"))).output == "0\n"
