<testsuite name="Mocha Tests" tests="6" failures="0" errors="2" skipped="1">
<testcase classname="" name="ok" file="/checkout/test.js"/>
<testcase classname="" name="ok" file="/checkout/test.js"/>
<testcase classname="" name="bad" file="/checkout/test.js"><failure>no
Error: no</failure></testcase>
<testcase classname="" name="skip" file="/checkout/test.js"><skipped/></testcase>
<testcase classname="" name="todo" file="/checkout/test.js"><skipped/></testcase>
<testcase classname="outer inner" name="ok" file="/checkout/test.js"/>
<testcase classname="hook" name="&#x22;before all&#x22; hook for &#x22;x&#x22;" file="/checkout/test.js"><failure>hook
Error: hook</failure></testcase>
</testsuite>
