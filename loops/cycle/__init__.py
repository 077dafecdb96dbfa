"""One iteration of a goal. Each step has a folder: claim, prompt, execute, verify, settle and publish."""
