<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="demo.BrokenTest" tests="1" errors="1" skipped="0" failures="0">
  <testcase name="demo.BrokenTest" classname="demo.BrokenTest">
    <error message="up" type="java.lang.IllegalStateException">java.lang.IllegalStateException: up
</error>
  </testcase>
</testsuite>
