"""Time context: each device's readings beside its own past and the room's daily profile."""
