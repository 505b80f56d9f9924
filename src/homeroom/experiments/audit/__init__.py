"""The privacy audit: attacks on what a campus's own releases give away."""
