<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="9"
	failures="3"
	disabled="1"
	skipped="3"
	>
	<testcase name="ok" classname="ok" status="run">
		<system-out></system-out>
	</testcase>
	<testcase name="bad" classname="bad" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="off" classname="off" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
	<testcase name="skip" classname="skip" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<system-out></system-out>
	</testcase>
	<testcase name="unbuilt" classname="unbuilt" status="notrun">
		<skipped message="Unable to find executable"/>
		<system-out>Unable to find executable: ./nope</system-out>
	</testcase>
	<testcase name="slow" classname="slow" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="flaky" classname="flaky" status="run">
		<system-out></system-out>
	</testcase>
	<testcase name="prepare" classname="prepare" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="query" classname="query" status="notrun">
		<skipped message="Fixture dependency failed"/>
		<system-out>Failed test dependencies: prepare</system-out>
	</testcase>
</testsuite>
