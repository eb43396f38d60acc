"""The blocks that both networks are made of: RMS, the scan tiers, FiLM and radar pooling."""
