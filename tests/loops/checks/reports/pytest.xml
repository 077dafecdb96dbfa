<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="4" failures="2" skipped="3" tests="12"><testcase classname="" name="tests.test_broken"><error message="collection failure">ImportError while importing test module '/checkout/tests/test_broken.py'.
Hint: make sure your test modules/packages have valid Python names.
Traceback:
tests/test_broken.py:1: in &lt;module&gt;
    import nope
E   ModuleNotFoundError: No module named 'nope'</error></testcase><testcase classname="" name="tests.test_skipped"><skipped message="collection skipped">('/checkout/tests/test_skipped.py', 2, "Skipped: could not import 'nope': No module named 'nope'")</skipped></testcase><testcase classname="tests.test_a" name="test_ok" /><testcase classname="tests.test_a" name="test_bad"><failure message="assert 1 == 2">&gt;   def test_bad(): assert 1 == 2
                    ^^^^^^^^^^^^^
E   assert 1 == 2

tests/test_a.py:3: AssertionError</failure></testcase><testcase classname="tests.test_a" name="test_skip"><skipped type="pytest.skip" message="later">/checkout/tests/test_a.py:4: later</skipped></testcase><testcase classname="tests.test_a" name="test_xfail"><skipped type="pytest.xfail" message="" /></testcase><testcase classname="tests.test_a" name="test_teardown"><error message="failed on teardown with &quot;OSError: down&quot;">@pytest.fixture
    def down():
        yield
&gt;       raise OSError("down")
E       OSError: down

tests/test_a.py:11: OSError</error></testcase><testcase classname="tests.test_a" name="test_both"><failure message="assert 0">down = None

&gt;   def test_both(down): assert 0
                         ^^^^^^^^
E   assert 0

tests/test_a.py:15: AssertionError</failure></testcase><testcase classname="tests.test_a" name="test_both"><error message="failed on teardown with &quot;OSError: down&quot;">@pytest.fixture
    def down():
        yield
&gt;       raise OSError("down")
E       OSError: down

tests/test_a.py:11: OSError</error></testcase><testcase classname="tests.test_a" name="test_setup"><error message="failed on setup with &quot;OSError: up&quot;">@pytest.fixture
&gt;   def up(): raise OSError("up")
              ^^^^^^^^^^^^^^^^^^^
E   OSError: up

tests/test_a.py:13: OSError</error></testcase><testcase classname="tests.test_a.TestK" name="test_p[a.b]" /><testcase classname="tests.test_a.TestK" name="test_p[/checkout/tests/test_a.py]" /></testsuite></testsuites>
