"""The files and records that the controller and a runner exchange."""
