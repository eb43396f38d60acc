"""The command line. It parses and prints; the logic lives below."""
