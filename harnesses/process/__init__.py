"""Process trees, ports and wake-up signals."""
