"""Toolchains in the home work with no settings. Each is a small likeness of the real one's folders."""

import subprocess
import sys

import pytest

from tests.support.repos import write

# For each: its entry on PATH, the program there, and the files that the program reads.
LAYOUTS = {
    "pyenv": (".pyenv/shims", "python", ".pyenv/version .pyenv/versions/3.12/lib/os.py .pyenv/libexec/pyenv"),
    "nvm": (".nvm/versions/node/v22/bin", "node", ".nvm/nvm.sh .nvm/alias/default .nvm/versions/node/v20/bin/node"),
    "asdf": (".asdf/shims", "ruby", ".asdf/installs/ruby/3/lib/a .asdf/plugins/ruby/bin/list .tool-versions"),
    "mise": (".local/share/mise/shims", "node", ".local/share/mise/installs/node/22/a .config/mise/config.toml"),
    "rustup": (".cargo/bin", "rustup", ".rustup/settings.toml .rustup/toolchains/stable/bin/cargo"),
    "uv": (".local/bin", "uv", ".local/share/uv/python/cpython-3.12/bin/python .config/uv/uv.toml"),
    "go": ("tools/go/bin", "go", "tools/go/lib/time/zoneinfo.zip tools/go/src/fmt/print.go sdk/go1.22/bin/go"),
    "go install": ("go/bin", "gopls", ".config/go/env"),
    "sdkman": (".sdkman/candidates/java/21/bin", "java", ".sdkman/candidates/java/21/conf/a .sdkman/etc/config"),
    "pip --user": (".local/bin", "black", ".local/lib/python3.12/site-packages/black.py"),
    "a project's scripts": ("shop/bin", "rake", "shop/lib/tasks.rb"),
}
PRIVATE = (
    ".cargo/credentials.toml .local/share/uv/credentials/credentials.toml .local/share/browser/logins go/src/shop/.env "
    "tools/notes shop/.env shop/config/master.key"
)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write(tmp_path / "home", dict.fromkeys(PRIVATE.split(), "dummy\n"))
    write(tmp_path / "home", {".nvm/versions/node/v22/etc/npmrc": "_auth=dummy\n"})
    return tmp_path / "home"


def add_program(path, text):
    write(path.parent, {path.name: text})
    path.chmod(0o755)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_toolchain_has_its_files_and_no_credentials(shell, boxed, home, name):
    entry, program, needed = LAYOUTS[name]
    write(home, dict.fromkeys(needed.split(), "found\n"))
    add_program(home / entry / program, f"#!/bin/sh\ncd; cat {needed}\n")
    outcome = shell(f"$(echo {program}); cd; grep -Rsl dummy .", boxed, PATH=f"{home}/{entry}:/usr/bin:/bin")
    assert outcome.output == "found\n" * len(needed.split())


def test_a_linked_tool_has_its_environment_and_the_code_of_its_editable_installs(shell, boxed, home):
    venv = home / ".local/share/uv/tools/tool"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    write(home, {"shop/shop/__init__.py": "print('shop')", "blog/src/blog.py": "print('blog')"})
    finder = f"MAPPING: dict[str, str] = {{'blog': '{home}/blog/src/blog'}}\n"
    write(next(venv.glob("lib/*/site-packages")), {"shop.pth": f"{home}/shop\n", "__editable___blog_finder.py": finder})
    code = "import shop, __editable___blog_finder as finder; exec(open(finder.MAPPING['blog'] + '.py').read())"
    add_program(venv / "bin/tool", f"#!{venv}/bin/python\n{code}\n")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to(venv / "bin/tool")
    outcome = shell("$(echo tool); cd; grep -rsl ^dummy .", boxed, PATH=f"{home}/.local/bin:/usr/bin:/bin")
    assert outcome.output == "shop\nblog\n"


def test_a_named_node_script_has_its_packages(shell, boxed, home):
    needed = "shop/server/package.json shop/server/node_modules/a/index.js shop/node_modules/b/index.js"
    write(home, dict.fromkeys(needed.split(), "found\n") | {"shop/server/.env": "dummy\n"})
    add_program(home / "shop/server/dist/index.js", f"#!/bin/sh\ncd; cat {needed}; grep -Rsl '^dummy' .\n")
    assert shell(f"{home}/shop/server/dist/index.js", boxed).output == "found\n" * 3


def test_a_wrapper_script_has_the_program_that_it_runs_but_not_the_files_that_it_names(shell, boxed, home):
    add_program(home / "apps/tool/bin/tool", "#!/bin/sh\necho ran\n")
    add_program(home / "bin/tool", f"#!/bin/sh\ncat {home}/shop/.env 2>/dev/null\nexec ~/apps/tool/bin/tool\n")
    outcome = shell("tool", boxed, PATH=f"{home}/bin:/usr/bin:/bin")
    assert outcome.output == "ran\n"
