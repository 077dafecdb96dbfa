<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="5" failures="1" disabled="1" errors="0" name="AllTests">
  <testsuite name="A" tests="4" failures="1" disabled="1" skipped="1" errors="0">
    <testcase name="Ok" file="a.cc" line="2" status="run" result="completed" classname="A" />
    <testcase name="Bad" file="a.cc" line="3" status="run" result="completed" classname="A">
      <failure message="a.cc:3&#x0A;Expected equality of these values:&#x0A;  1&#x0A;  2" type=""><![CDATA[a.cc:3
Expected equality of these values:
  1
  2]]></failure>
    </testcase>
    <testcase name="DISABLED_Off" file="a.cc" line="4" status="notrun" result="suppressed" classname="A" />
    <testcase name="Skip" file="a.cc" line="5" status="run" result="skipped" classname="A">
      <skipped message="a.cc:5&#x0A;"><![CDATA[a.cc:5
]]></skipped>
    </testcase>
  </testsuite>
  <testsuite name="B" tests="1" failures="0" disabled="0" skipped="1" errors="0">
    <testcase name="Query" file="a.cc" line="7" status="run" result="skipped" classname="B">
      <skipped message="a.cc:7&#x0A;"><![CDATA[a.cc:7
]]></skipped>
    </testcase>
  </testsuite>
</testsuites>
