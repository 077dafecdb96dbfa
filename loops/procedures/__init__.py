"""Ways of working that lead an agent through stages. Each gets a folder, and loads no Django."""
