<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="demo.ATest" tests="6" errors="0" skipped="1" failures="3">
  <testcase name="ok" classname="demo.ATest"/>
  <testcase name="bad" classname="demo.ATest">
    <failure message="no" type="java.lang.AssertionError">java.lang.AssertionError: no
</failure>
    <rerunFailure message="no" type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError: no
</stackTrace>
    </rerunFailure>
  </testcase>
  <testcase name="skip" classname="demo.ATest">
    <skipped message="later"/>
  </testcase>
  <testcase name="flaky" classname="demo.ATest">
    <flakyFailure type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError
</stackTrace>
    </flakyFailure>
  </testcase>
</testsuite>
