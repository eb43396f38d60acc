"""Training the paper's network: whole frames with no augmentation, under its four-term loss."""
