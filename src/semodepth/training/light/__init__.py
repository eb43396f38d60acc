"""Training the light network: the frozen encoder sees each augmented view once, and its features are kept."""
