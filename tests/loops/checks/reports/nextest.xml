<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="2" failures="1" errors="0">
    <testsuite name="demo" tests="2" disabled="0" errors="0" failures="1">
        <testcase name="ok" classname="demo">
        </testcase>
        <testcase name="bad" classname="demo">
            <failure message="thread &apos;bad&apos; (20961) panicked at src/lib.rs:1:36" type="test failure with exit code 101">thread &apos;bad&apos; (20961) panicked at src/lib.rs:1:36:
no
stack backtrace:
   0: __rustc::rust_begin_unwind
   1: core::panicking::panic_fmt
   2: demo::bad
   3: demo::bad::{{closure}}
   4: core::ops::function::FnOnce::call_once
   5: &lt;fn() -&gt; core::result::Result&lt;(), alloc::string::String&gt; as core::ops::function::FnOnce&lt;()&gt;&gt;::call_once
note: Some details are omitted, run with `RUST_BACKTRACE=full` for a verbose backtrace.</failure>
        </testcase>
    </testsuite>
</testsuites>
