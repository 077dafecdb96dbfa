<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testcase name="ok" classname="test"/>
	<testcase name="ok" classname="test"/>
	<testcase name="bad" classname="test" failure="no">
		<failure type="testCodeFailure" message="no">
[Error [ERR_TEST_FAILURE]: no] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: no
}
		</failure>
	</testcase>
	<testcase name="skip" classname="test">
		<skipped type="skipped" message="true"/>
	</testcase>
	<testcase name="todo" classname="test" failure="x">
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
			<testcase name="ok" classname="test"/>
		</testsuite>
	</testsuite>
	<testcase name="empty" classname="test"/>
	<testcase name="off" classname="test">
		<skipped type="skipped" message="true"/>
	</testcase>
	<testsuite name="parent" disabled="0" errors="0" tests="1" failures="0" skipped="0">
		<testcase name="child" classname="test"/>
	</testsuite>
	<testcase name="throws" classname="test" failure="in describe">
		<failure type="testCodeFailure" message="in describe">
Error [ERR_TEST_FAILURE]: in describe
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: in describe
}
		</failure>
	</testcase>
	<testcase name="index.js" classname="test"/>
	<testcase name="/checkout/test/broken.test.js" classname="test" failure="test failed">
		<failure type="testCodeFailure" message="test failed">
[Error: test failed] { code: 'ERR_TEST_FAILURE', failureType: 'testCodeFailure', cause: 'test failed', exitCode: 1, signal: null }
		</failure>
	</testcase>
	<testcase name="/checkout/test/exit.test.js" classname="test"/>
</testsuites>
