"""A campus as its owner keeps it: settings, the public schema, and each room's tables."""
