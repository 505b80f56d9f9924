"""Results for people: metrics, summaries, figures and pages."""
