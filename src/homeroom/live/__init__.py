"""Readings from an MQTT broker: recorded, scored, and turned into episodes that reach staff."""
