"""The school's web application: `homeroom serve`."""
