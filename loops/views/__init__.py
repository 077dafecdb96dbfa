"""The dashboard. Views parse, authorise, call one domain function and present the result."""
