"""A room's fitted model: its experts, their blend, thresholds and reasons. None of it leaves the room."""
