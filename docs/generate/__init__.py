"""Makes the manual's look-up tables and `loop.schema.json` from the code. `make docs` runs it.

A page marks each generated part with `<!-- make docs: NAME -->` and `<!-- end -->`. The text around it is left alone.
"""
