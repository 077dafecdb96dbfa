<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="18" failures="12" errors="0">
	<testsuite tests="18" failures="12" name="example.com/m">
		<properties>
			<property name="go.version" value="go1.19.8 linux/amd64"></property>
		</properties>
		<testcase classname="example.com/m" name="TestBad">
			<failure message="Failed" type="">=== RUN   TestBad&#xA;    a_test.go:5: no&#xA;--- FAIL: TestBad (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestFlaky/sub">
			<failure message="Failed" type="">=== RUN   TestFlaky/sub&#xA;    a_test.go:3: not yet&#xA;    --- FAIL: TestFlaky/sub (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestFlaky">
			<failure message="Failed" type="">=== RUN   TestFlaky&#xA;--- FAIL: TestFlaky (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestHalf/bad">
			<failure message="Failed" type="">=== RUN   TestHalf/bad&#xA;    a_test.go:7: no&#xA;    --- FAIL: TestHalf/bad (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestHalf/sub">
			<failure message="Failed" type="">=== RUN   TestHalf/sub&#xA;    a_test.go:3: not yet&#xA;    --- FAIL: TestHalf/sub (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestHalf">
			<failure message="Failed" type="">=== RUN   TestHalf&#xA;--- FAIL: TestHalf (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestBad">
			<failure message="Failed" type="">=== RUN   TestBad&#xA;    a_test.go:5: no&#xA;--- FAIL: TestBad (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestHalf/bad">
			<failure message="Failed" type="">=== RUN   TestHalf/bad&#xA;    a_test.go:7: no&#xA;    --- FAIL: TestHalf/bad (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestHalf">
			<failure message="Failed" type="">=== RUN   TestHalf&#xA;--- FAIL: TestHalf (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestBad">
			<failure message="Failed" type="">=== RUN   TestBad&#xA;    a_test.go:5: no&#xA;--- FAIL: TestBad (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestHalf/bad">
			<failure message="Failed" type="">=== RUN   TestHalf/bad&#xA;    a_test.go:7: no&#xA;    --- FAIL: TestHalf/bad (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestHalf">
			<failure message="Failed" type="">=== RUN   TestHalf&#xA;--- FAIL: TestHalf (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/m" name="TestOk"></testcase>
		<testcase classname="example.com/m" name="TestFlaky/steady"></testcase>
		<testcase classname="example.com/m" name="TestFlaky/sub"></testcase>
		<testcase classname="example.com/m" name="TestFlaky"></testcase>
		<testcase classname="example.com/m" name="TestHalf/sub"></testcase>
		<testcase classname="example.com/m" name="TestHalf"></testcase>
	</testsuite>
</testsuites>
