"""A room's model: cross-fitting, trust, the blend, thresholds and reasons. It names no expert, and stays there."""
