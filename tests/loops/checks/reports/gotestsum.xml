<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="4" failures="3" errors="1">
	<testsuite tests="4" failures="2" name="example.com/m/a">
		<testcase classname="example.com/m/a" name="TestBad/sub">
			<failure message="Failed" type="">=== RUN   TestBad/sub&#xA;    a_test.go:4: no&#xA;    --- FAIL: TestBad/sub (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m/a" name="TestBad">
			<failure message="Failed" type="">=== RUN   TestBad&#xA;--- FAIL: TestBad (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m/a" name="TestSkip">
			<skipped message="=== RUN   TestSkip&#xA;    a_test.go:5: later&#xA;--- SKIP: TestSkip (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="example.com/m/a" name="TestOk"></testcase>
	</testsuite>
	<testsuite tests="0" failures="0" name="example.com/m/c">
		<testcase classname="" name="TestMain">
			<failure message="Failed" type="">exit status 1&#xA;FAIL&#x9;example.com/m/c&#x9;0.002s&#xA;</failure>
		</testcase>
	</testsuite>
	<testsuite tests="0" failures="0" name="example.com/m/d">
	</testsuite>
</testsuites>
