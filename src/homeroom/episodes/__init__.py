"""From readings and their scores to a short list of problems, alike for files and feeds."""
