"""The agent's checkout, and turning its files into a commit."""
