<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="6" failures="2" errors="1">
  <testsuite name="undefined" errors="0" failures="2" skipped="1" tests="6">
    <testcase classname=" ok" name=" ok">
    </testcase>
    <testcase classname=" ok" name=" ok">
    </testcase>
    <testcase classname=" bad" name=" bad">
      <failure>Error: no</failure>
    </testcase>
    <testcase classname=" skip" name=" skip">
      <skipped/>
    </testcase>
    <testcase classname=" todo" name=" todo">
    </testcase>
    <testcase classname="outer inner ok" name="outer inner ok">
    </testcase>
    <testcase classname="hook x" name="hook x">
      <failure>Error: hook</failure>
    </testcase>
  </testsuite>
  <testsuite name="broken.test.js" errors="1" failures="0" skipped="0" tests="0">
    <testcase classname="Test suite failed to run" name="broken.test.js">
      <error>  ● Test suite failed to run

    Cannot find module &apos;./nope&apos; from &apos;broken.test.js&apos;

    &gt; 1 | require(&apos;./nope&apos;)
        | ^
      2 |

</error>
    </testcase>
    <testcase classname="Test suite failed to run" name="broken.test.js">
      <failure>MODULE_NOT_FOUND</failure>
    </testcase>
  </testsuite>
</testsuites>
