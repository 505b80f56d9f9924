"""The accounts and the log. Django requires its migrations here, and applies them at each start."""
