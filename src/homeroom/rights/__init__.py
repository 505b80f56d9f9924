"""A pupil's rights: export and erasure of their rows, and a retention period."""
