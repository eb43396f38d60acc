"""Training the paper's network: whole frames, under its four-term loss."""
