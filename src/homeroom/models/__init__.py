"""The shared models. They are pure, and know nothing of rooms or privacy."""
