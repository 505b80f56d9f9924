"""The mathematics that several experts share. It is pure, and knows nothing of rooms or privacy."""
