"""Training the networks that search for a blur kernel."""
