"""Takes in a webhook's deliveries."""
