<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testcase name="ok" classname="test" file="/checkout/test/a.test.js"/>
	<testcase name="ok" classname="test" file="/checkout/test/a.test.js"/>
	<testcase name="bad" classname="test" file="/checkout/test/a.test.js" failure="no">
		<failure type="testCodeFailure" message="no">
[Error [ERR_TEST_FAILURE]: no] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: no
}
		</failure>
	</testcase>
	<testcase name="skip" classname="test" file="/checkout/test/a.test.js">
		<skipped type="skipped" message="true"/>
	</testcase>
	<testcase name="todo" classname="test" file="/checkout/test/a.test.js" failure="x">
		<skipped type="todo" message="true"/>
		<failure type="testCodeFailure" message="x">
[Error [ERR_TEST_FAILURE]: x] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: x
}
		</failure>
	</testcase>
	<testsuite name="outer" disabled="0" errors="0" tests="1" failures="0" skipped="0">
		<testsuite name="inner" disabled="0" errors="0" tests="1" failures="0" skipped="0">
			<testcase name="ok" classname="outer.inner" file="/checkout/test/a.test.js"/>
		</testsuite>
	</testsuite>
	<testcase name="empty" classname="test" file="/checkout/test/a.test.js"/>
	<testcase name="off" classname="test" file="/checkout/test/a.test.js">
		<skipped type="skipped" message="true"/>
	</testcase>
	<testsuite name="parent" disabled="0" errors="0" tests="1" failures="0" skipped="0">
		<testcase name="child" classname="parent" file="/checkout/test/a.test.js"/>
	</testsuite>
	<testcase name="throws" classname="test" file="/checkout/test/a.test.js" failure="in describe">
		<failure type="testCodeFailure" message="in describe">
Error [ERR_TEST_FAILURE]: in describe
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: in describe
}
		</failure>
	</testcase>
	<testcase name="index.js" classname="test" file="/checkout/test/a.test.js"/>
	<testcase name="test/broken.test.js" classname="test" file="/checkout/test/broken.test.js" failure="test failed">
		<failure type="testCodeFailure" message="test failed">
[Error: test failed] { code: 'ERR_TEST_FAILURE', failureType: 'testCodeFailure', cause: 'test failed', exitCode: 1, signal: null }
		</failure>
	</testcase>
	<testcase name="test/exit.test.js" classname="test" file="/checkout/test/exit.test.js"/>
</testsuites>
