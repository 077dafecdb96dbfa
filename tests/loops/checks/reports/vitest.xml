<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="10" failures="4" errors="0">
    <testsuite name="a.test.js" tests="8" failures="2" errors="0" skipped="3">
        <testcase classname="a.test.js" name="ok">
        </testcase>
        <testcase classname="a.test.js" name="ok">
        </testcase>
        <testcase classname="a.test.js" name="bad">
            <failure message="no" type="Error">
Error: no
 ❯ a.test.js:1:59
            </failure>
        </testcase>
        <testcase classname="a.test.js" name="skip">
            <skipped/>
        </testcase>
        <testcase classname="a.test.js" name="todo">
            <skipped/>
        </testcase>
        <testcase classname="a.test.js" name="outer &gt; inner &gt; ok">
        </testcase>
        <testcase classname="a.test.js" name="hook &gt; x">
            <skipped/>
        </testcase>
        <testcase classname="a.test.js" name="hook">
            <failure message="hook" type="Error">
Error: hook
 ❯ a.test.js:1:228
            </failure>
        </testcase>
    </testsuite>
    <testsuite name="broken.test.js" tests="1" failures="1" errors="0" skipped="0">
        <testcase classname="broken.test.js" name="broken.test.js">
            <failure message="Cannot find module &apos;./nope&apos; imported from /checkout/broken.test.js" type="Error">
Error: Cannot find module &apos;./nope&apos; imported from /checkout/broken.test.js
 ❯ broken.test.js:1:1

⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯
Serialized Error: { code: &apos;ERR_MODULE_NOT_FOUND&apos; }
            </failure>
        </testcase>
    </testsuite>
    <testsuite name="empty.test.js" tests="1" failures="1" errors="0" skipped="0">
        <testcase classname="empty.test.js" name="empty.test.js">
            <failure message="No test suite found in file /checkout/empty.test.js" type="Error">
Error: No test suite found in file /checkout/empty.test.js
            </failure>
        </testcase>
    </testsuite>
</testsuites>
