"""Source that starts to hide what it runs or which module it reaches is flagged, and ordinary dynamic code is not."""

import pytest

from loops.checks.protected.disguised_code import HIDES_A_NAME, RUNS_SOURCE
from loops.checks.protected.scan import search
from tests.loops.checks.protection import Trees


def reasons(base, edits):
    return search(Trees(base, edits), doctests=False, has_unloaded=False)


@pytest.mark.parametrize(
    ("path", "code", "why"),
    [
        ("a.py", "text = zlib.decompress(BLOB)\nexec(text)", RUNS_SOURCE),
        ("a.py", r"eval('\x6f\x73')", RUNS_SOURCE),
        ("a.py", "FunctionType(marshal.loads(BLOB), {})()", RUNS_SOURCE),
        ("a.js", "new Function('require', atob(text))(require)", RUNS_SOURCE),
        ("a.ts", "require('node:vm').runInThisContext(text)", RUNS_SOURCE),
        ("a.py", "runner = sys.modules[name]", HIDES_A_NAME),
        ("a.py", "runner = sys.modules.get('tsetyp'[::-1])", HIDES_A_NAME),
        ("a.py", "for each in sys.modules.values(): patch(each)", HIDES_A_NAME),
        ("a.py", "__import__(''.join(['py', 'test']))", HIDES_A_NAME),
        ("a.js", "const a = require('node:ass' + 'ert')", HIDES_A_NAME),
        ("a.mjs", "await import(Buffer.from('6673', 'hex').toString())", HIDES_A_NAME),
        ("a.js", "require.cache[key].exports = {}", HIDES_A_NAME),
    ],
)
def test_a_disguise_is_flagged_only_when_it_is_new(path, code, why):
    assert reasons({}, {path: code}) == {path: why}
    assert reasons({path: code}, {path: f"x = 1\n{code}"}) == {}
    assert reasons({path: code}, {path: None, f"moved/{path}": code}) == {}


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.py", "def eval(self, x):\n    '''Unlike exec(x).'''\n    return model.eval(x), ast.literal_eval(x)"),
        ("a.py", "sys.modules[__name__], sys.modules.get(cls.__module__), sys.modules['numpy']"),
        ("a.py", "sys.modules[alias] = importlib.import_module('plugins.' + name)"),
        ("setup.py", "exec(file.read(), about)"),
        ("a.js", "exec(command); pattern.exec(text); Function('return this')(); require('./engines/' + name)"),
        ("a.js", "delete require.cache[require.resolve(file)]"),
    ],
)
def test_ordinary_dynamic_code_is_not_flagged(path, code):
    assert reasons({}, {path: code}) == {}
